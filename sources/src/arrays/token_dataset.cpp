#include <pinfeed/arrays.hpp>

#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/gzip.hpp>
#include "arrays/array.hpp"
#include "arrays/llmc_header.hpp"
#include "arrays/unwritten.hpp"
#include "messages.hpp"

namespace pinfeed {
namespace {

/// Any bytes are valid tokens, so what is known to be something else must be told by its start.
void require_bare_tokens(const std::filesystem::path& path, std::string_view start) {
  if (const std::string_view packing = storage::foreign_packing(start); !packing.empty()) {
    sources::fail("{} is packed with {}{}.\n  Save the tokens as a .npy file, or as bare integers.",
                  path, packing, packing == "zip" ? ", as .npz and .pt files are" : "");
  }
  if (start.starts_with("MMIDIDX")) {
    sources::fail("{} is Megatron's index.\n  The tokens are in the .bin file beside it.", path);
  }
}

sources::Array open_token_array(const std::filesystem::path& path, const TokenOptions& options) {
  const storage::InputFile file(path);
  const std::string start = file.read_at(0, 10);
  const std::filesystem::path name = storage::public_path(path.native());
  if (name.extension() == ".gz" && name.stem().extension() == ".bin") {
    sources::fail("{} is gzipped, and bare tokens are read in place.\n  Unpack it with gunzip.",
                  path);
  }
  if (sources::is_npy(start) || name.extension() == ".gz") {
    if (options.offset_bytes > 0) {
      sources::fail("{} has a header of its own, so {} must be 0.", path, sources::offset_option());
    }
    return sources::Array::open(file, options.array);
  }
  if (sources::is_llmc(start)) return sources::open_llmc_tokens(file, options);
  if (options.offset_bytes == 0) require_bare_tokens(path, start);
  if (!options.dtype) {
    sources::fail(
        "{} has no header that tells how wide its tokens are.\n"
        "  Set {}: mostly uint16 for up to 65,536 different tokens, and else uint32.",
        path, sources::dtype_option());
  }
  return sources::Array::open_bare(file, *options.dtype, options.offset_bytes);
}

class TokenWindows {
 public:
  TokenWindows(const std::filesystem::path& file, const TokenOptions& options)
      : tokens_(open_token_array(file, options)),
        window_(options.window),
        stride_(options.stride == 0 ? options.window : options.stride),
        has_targets_(options.targets) {
    if (window_ == 0) sources::fail("window is 0, and must be at least 1.");
    if (!sources::is_integer(tokens_.dtype()) || tokens_.shape().size() != 1) {
      sources::fail("{} holds {} in {} dimension(s), but tokens are integers in one.", file,
                    name_of(tokens_.dtype()), tokens_.shape().size());
    }
    if (options.dtype && *options.dtype != tokens_.dtype()) {
      sources::fail("{} holds {}, but {} is set to {}.", file, name_of(tokens_.dtype()),
                    sources::dtype_option(), name_of(*options.dtype));
    }
    if (tokens_.rows() < window_ || tokens_.rows() < span()) {
      sources::fail("{} has {} tokens, too few for a window of {}{}.", file, tokens_.rows(),
                    window_, has_targets_ ? " and its targets" : "");
    }
    sources::warn_of_unwritten_tokens(tokens_);
    size_ = (tokens_.rows() - span()) / stride_ + 1;
  }

  std::size_t size() const { return size_; }

  void prepare(const LoaderInfo& loader) { tokens_.prepare(loader, window_); }

  Schema schema() const {
    Schema schema{{"tokens", DType::int64, {static_cast<std::int64_t>(window_)}}};
    if (has_targets_) schema.push_back({"targets", DType::int64, schema.front().shape});
    return schema;
  }

  void get(std::size_t index, Sample& out) const {
    sources::check_index(index, size_);
    out.begin(Phase::read);
    tokens_.write_rows(index * stride_, window_, true, out, "tokens");
    if (has_targets_) tokens_.write_rows(index * stride_ + 1, window_, true, out, "targets");
  }

  void will_need(std::size_t index) const { tokens_.will_need(index * stride_, span()); }

  void locate(std::size_t index, ByteRanges& ranges) const {
    tokens_.locate(index * stride_, span(), ranges);
  }
  bool is_remote() const { return tokens_.is_remote(); }

  std::string describe(std::size_t index) const {
    return fmt::format("{}, from token {}", tokens_.file(), index * stride_);
  }

  std::uint64_t content_fingerprint(std::size_t reads) const {
    return tokens_.content_fingerprint(reads);
  }

  std::uint64_t fingerprint() const {
    return detail::Fingerprint().add(tokens_.fingerprint()).add(span()).add(stride_).value();
  }

 private:
  std::size_t span() const { return window_ + (has_targets_ ? 1 : 0); }

  sources::Array tokens_;
  std::size_t window_;
  std::size_t stride_;
  bool has_targets_;
  std::size_t size_ = 0;
};

}  // namespace

AnyDataset open_tokens(const std::filesystem::path& file, const TokenOptions& options) {
  return TokenWindows(file, options);
}

}  // namespace pinfeed
