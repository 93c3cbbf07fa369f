#pragma once

#include <pinfeed/error.hpp>

namespace pinfeed {

/// A server could not be reached, refused a request, or holds other bytes than were indexed. No
/// sample is to blame, so `on_error = skip` does not hide it.
class RemoteError : public Error {
 public:
  using Error::Error;
};

}  // namespace pinfeed
