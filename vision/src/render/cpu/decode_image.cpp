#include <pinfeed/vision/image.hpp>

#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/vision/annotations.hpp>

#include "decode/codec.hpp"
#include "decode/named_errors.hpp"
#include "decode/png/png_mask.hpp"
#include "program/program_builder.hpp"
#include "render/cpu/renderer.hpp"

namespace pinfeed::vision {
namespace {

Image read_and_decode(const std::filesystem::path& file, const DecodeOptions& options,
                      decltype(decode_image)& decode) {
  try {
    const auto input = storage::InputFile::of_sample(file);
    detail::check_file_bytes(input.size_bytes(), options);
    std::vector<std::byte> bytes(input.size_bytes());
    input.read_at(0, bytes);
    return decode(bytes, options);
  } catch (const SampleError& error) {
    detail::throw_with_name(error, file.native());
  }
}

}  // namespace

Image decode_image(std::span<const std::byte> file, const DecodeOptions& options) {
  detail::check_file_bytes(file.size(), options);
  const detail::FileBytes bytes(file);
  const detail::ImageHeader header = detail::read_image_header(bytes, options);
  detail::Scratch<detail::Pixel> memory;
  const detail::Picture stored =
      header.codec->decode(bytes, header, detail::whole_rect(header.size), memory);
  detail::ProgramBuilder upright;
  upright.start_from_source(header.size, header.orientation);
  return detail::to_image(detail::Renderer().render({stored}, upright.finish()), 3);
}

Image read_image(const std::filesystem::path& file, const DecodeOptions& options) {
  return read_and_decode(file, options, decode_image);
}

Image decode_mask(std::span<const std::byte> file, const DecodeOptions& options) {
  detail::check_file_bytes(file.size(), options);
  const detail::FileBytes bytes(file);
  const detail::ImageHeader header = detail::read_image_header(bytes, options);
  if (header.codec != &detail::kPngCodec) {
    throw SampleError(
        "the mask is not a PNG file.\n  Save its class numbers as a palette or 8-bit grey PNG.");
  }
  return detail::decode_png_indices(bytes, header.size);
}

Image read_mask(const std::filesystem::path& file, const DecodeOptions& options) {
  return read_and_decode(file, options, decode_mask);
}

}  // namespace pinfeed::vision
