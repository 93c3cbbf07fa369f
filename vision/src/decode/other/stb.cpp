#include "decode/other/stb.hpp"

#include <fmt/core.h>

#include <cstring>
#include <limits>
#include <memory>
#include <vector>

#include <pinfeed/error.hpp>

#ifdef PINFEED_WITH_STB
// Static, so that a program may have an stb_image of its own.
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_PSD
#define STBI_ONLY_TGA
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#include <stb_image.h>
#endif

namespace pinfeed::vision::detail {

#ifdef PINFEED_WITH_STB

void require_stb(std::string_view /*format*/) {}

Picture decode_with_stb(std::string_view format, std::initializer_list<FileBytes> parts,
                        Scratch<Pixel>& memory) {
  std::size_t size_bytes = 0;
  for (const FileBytes& part : parts) size_bytes += part.size();
  if (size_bytes > std::numeric_limits<int>::max()) refuse_unsupported(format, "2 GiB or more");
  std::vector<std::uint8_t> file;
  file.reserve(size_bytes);
  for (const FileBytes& part : parts)
    file.insert(file.end(), part.data(), part.data() + part.size());

  Size size;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(file.data(), static_cast<int>(file.size()), &size.width, &size.height,
                            nullptr, sizeof(Pixel)),
      stbi_image_free);
  if (!pixels) {
    throw SampleError(
        fmt::format("stb_image cannot decode the {} file: {}.", format, stbi_failure_reason()));
  }
  const Picture picture = Picture::allocate(size, memory);
  std::memcpy(picture.pixels, pixels.get(), pixel_count(size) * sizeof(Pixel));
  return picture;
}

#else

void require_stb(std::string_view format) {
  throw UnsupportedImage(fmt::format(
      "the file is a {} image, and this pinfeed was built without stb_image, which reads those.\n"
      "  Install libstb-dev and build pinfeed again, or convert the file to PNG.",
      format));
}

Picture decode_with_stb(std::string_view format, std::initializer_list<FileBytes> /*parts*/,
                        Scratch<Pixel>& /*memory*/) {
  require_stb(format);
  return {};
}

#endif

}  // namespace pinfeed::vision::detail
