#pragma once

#include <cstddef>

#include <pinfeed/detail/shared_mapping.hpp>

#include "decode/codec.hpp"

namespace pinfeed::vision::detail {

/// Remembers by a hash which files have passed a slow check. Any thread may use it, and so may the
/// processes that are forked after it is made.
class PassedFiles {
 public:
  using Check = bool (*)(FileBytes);

  /// It has room for about `files`, a multiple of 16, at four bytes each.
  PassedFiles(Check check, std::size_t files);

  /// Runs the check unless these bytes have passed it. One new file in 2^28 is taken for a known
  /// one.
  bool passes(FileBytes file);

 private:
  Check check_;
  storage::SharedMapping memory_;
};

}  // namespace pinfeed::vision::detail
