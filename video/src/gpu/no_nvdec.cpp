#include <pinfeed/log.hpp>

#include "gpu/hardware.hpp"

namespace pinfeed::video::detail {

std::shared_ptr<Hardware> open_nvdec(Device /*device*/) {
  pinfeed::detail::log(
      LogLevel::warning,
      "workers decode all video, since pinfeed was built without NVDEC's headers. Install "
      "libffmpeg-nvenc-dev, and build it again.");
  return nullptr;
}

}  // namespace pinfeed::video::detail
