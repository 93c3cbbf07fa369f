#include <nvtx3/nvToolsExt.h>

#include "engine/recorder.hpp"

namespace pinfeed::detail {

NvtxRange::NvtxRange(const char* name) noexcept { nvtxRangePushA(name); }

NvtxRange::~NvtxRange() { nvtxRangePop(); }

}  // namespace pinfeed::detail
