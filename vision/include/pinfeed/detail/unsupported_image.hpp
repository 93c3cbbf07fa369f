#pragma once

#include <pinfeed/error.hpp>

namespace pinfeed::vision::detail {

/// The file may be sound, but is of a format or variant that no codec here reads.
class UnsupportedImage : public SampleError {
 public:
  using SampleError::SampleError;
};

}  // namespace pinfeed::vision::detail
