#pragma once

#include "decode/decoder.hpp"

namespace pinfeed::vision::detail {

struct CheckedFile {
  /// Without what follows a JPEG's end, such as a phone's second picture.
  FileBytes bytes;
  Decoder decoder;
};

/// Revises what choose_decoder() gave, for a file that the GPU would decode after the call that
/// opened it has returned. Damage that showed only then would pass by that caller's handlers, so a
/// file that looks damaged gets the route `rejected`.
///
/// libjpeg reads past any damage in a baseline scan but a marker. A PNG is inflated the first time
/// that it is met. libdeflate lets reserved codes pass, which zlib refuses, if the Adler sum holds.
CheckedFile check_for_damage(FileBytes file, const Decoder& decoder);

}  // namespace pinfeed::vision::detail
