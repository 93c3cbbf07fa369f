#include "arrays/llmc_header.hpp"

#include <array>

#include "messages.hpp"

// llm.c's header is 256 little-endian int32: a magic number, a version, the count of tokens, zeros.

namespace pinfeed::sources {
namespace {

constexpr std::size_t kLlmcHeaderBytes = 1024;
/// 20240520, for GPT-2's tokens of 16 bits, and 20240801, for Llama 3's of 32.
constexpr std::string_view kNarrowMagic = "\x88\xd8\x34\x01";
constexpr std::string_view kWideMagic = "\xa1\xd9\x34\x01";

}  // namespace

bool is_llmc(std::string_view start) noexcept {
  return start.starts_with(kNarrowMagic) || start.starts_with(kWideMagic);
}

Array open_llmc_tokens(const storage::InputFile& file, const TokenOptions& options) {
  if (file.size_bytes() < kLlmcHeaderBytes) {
    fail("{} is cut short: it ends inside llm.c's header.", file.path());
  }
  std::array<std::uint32_t, 3> header{};
  file.read_at(0, std::as_writable_bytes(std::span(header)));
  const std::uint64_t count = header[2];
  const std::uint64_t bytes = file.size_bytes() - kLlmcHeaderBytes;
  const DType stated = file.read_at(0, 4) == kWideMagic ? DType::uint32 : DType::uint16;
  const DType dtype = options.dtype.value_or(stated);

  // Scripts for other vocabularies often keep the magic number. Then the count proves the width.
  if (size_of(dtype) != size_of(stated) && bytes != count * size_of(dtype)) {
    fail("{} has llm.c's header for tokens of {}, but {} is set to {}.\n  Leave it out.",
         file.path(), name_of(stated), dtype_option(), name_of(dtype));
  }
  if (size_of(dtype) < size_of(stated) || dtype == DType::int16) {
    report(LogLevel::warning,
           "{} has llm.c's header for tokens of {}, but {} is set to {}, which holds fewer.",
           file.path(), name_of(stated), dtype_option(), name_of(dtype));
  }
  // Past 2^32 tokens, the header has only the count's low bits.
  if (static_cast<std::uint32_t>(bytes / size_of(dtype)) != count || bytes % size_of(dtype) != 0) {
    fail(
        "{} has llm.c's header for {} tokens of {}, which take {} bytes, but {} follow it.\n  {}",
        file.path(), count, name_of(dtype), count * size_of(dtype), bytes,
        bytes < count * size_of(dtype)
            ? "It is cut short. Download or save it again."
            : fmt::format("If its tokens are wider, set {}. If files were joined, open them apart.",
                          dtype_option()));
  }
  if (options.offset_bytes > 0 && options.offset_bytes < kLlmcHeaderBytes) {
    fail("{} has llm.c's header of {} bytes, but {} is {}.\n  Leave it out.", file.path(),
         kLlmcHeaderBytes, offset_option(), options.offset_bytes);
  }
  return Array::open_bare(file, dtype, std::max(options.offset_bytes, kLlmcHeaderBytes));
}

}  // namespace pinfeed::sources
