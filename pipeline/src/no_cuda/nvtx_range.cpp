#include "engine/recorder.hpp"

namespace pinfeed::detail {

NvtxRange::NvtxRange(const char* /*name*/) noexcept {}

NvtxRange::~NvtxRange() = default;

}  // namespace pinfeed::detail
