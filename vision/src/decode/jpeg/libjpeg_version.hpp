#pragma once

// The library that is loaded need not be the one whose jpeglib.h we were compiled with.

namespace pinfeed::vision::detail {

/// Throws Error unless the library accepts the structs of a jpeglib.h with this JPEG_LIB_VERSION.
void check_libjpeg_accepts(int header_version);

/// The same for our own header. Call it before libjpeg, whose refusal would look like damage.
void check_libjpeg();

/// The loaded libjpeg-turbo's release, counted as LIBJPEG_TURBO_VERSION_NUMBER is, or 0 if unknown.
int loaded_libjpeg_turbo();

}  // namespace pinfeed::vision::detail
