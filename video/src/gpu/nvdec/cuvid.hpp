#pragma once

// These headers declare CUDA's types themselves, so no file here may include the toolkit's.
#include <ffnvcodec/dynlink_loader.h>

#include <memory>

namespace pinfeed::video::detail {

/// The driver's libnvcuvid, loaded at the first call. Null if there is none.
inline const CuvidFunctions* cuvid() {
  static const CuvidFunctions* const functions = [] {
    CuvidFunctions* loaded = nullptr;
    cuvid_load_functions(&loaded, nullptr);
    return loaded;
  }();
  return functions;
}

}  // namespace pinfeed::video::detail
