#include <algorithm>
#include <array>
#include <charconv>
#include <set>
#include <utility>

#include "arrays/array_header.hpp"
#include "messages.hpp"

// .npy: a magic string, a version, a length, and that many bytes of a Python dictionary such as
// {'descr': '<f4', 'fortran_order': False, 'shape': (5, 2), }.

namespace pinfeed::sources {
namespace {

constexpr std::array<std::pair<std::string_view, DType>, 14> kNpyTypes{{
    {"b1", DType::boolean},
    {"u1", DType::uint8},
    {"i1", DType::int8},
    {"u2", DType::uint16},
    {"i2", DType::int16},
    {"u4", DType::uint32},
    {"i4", DType::int32},
    {"u8", DType::uint64},
    {"i8", DType::int64},
    {"f2", DType::float16},
    {"f4", DType::float32},
    {"f8", DType::float64},
    {"c8", DType::complex64},
    {"c16", DType::complex128},
}};

std::size_t npy_text_start(std::string_view start) { return start[6] == 1 ? 10 : 12; }

std::string_view unsupported_kind(std::string_view code) {
  switch (code.empty() ? ' ' : code.front()) {
    case 'U':
    case 'S':
      return "strings";
    case 'O':
      return "Python objects";
    case 'M':
    case 'm':
      return "dates or durations";
    default:
      return "a type that a batch cannot hold";
  }
}

class NpyDictionary {
 public:
  NpyDictionary(std::string_view text, std::string_view file)
      : text_(text), rest_(text), file_(file) {}

  ArrayHeader parse() {
    std::set<std::string_view> keys;
    require(take("{"));
    while (!take("}")) {
      const std::string_view key = string();
      require(take(":") && keys.insert(key).second);
      read_value(key);
      require(take(",") || rest_.starts_with('}'));
    }
    require(keys.size() == 3);
    return header_;
  }

 private:
  void require(bool is_valid) const {
    if (!is_valid) {
      fail("{} has a damaged header: {}.", file_,
           excerpt(text_.substr(0, text_.find_last_not_of(" \n") + 1)));
    }
  }

  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string_view string() {
    const char quote = take("\"") ? '"' : '\'';
    require(quote == '"' || take("'"));
    const std::size_t end = rest_.find(quote);
    require(end != std::string_view::npos);
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  void read_value(std::string_view key) {
    if (key == "descr") {
      read_dtype();
    } else if (key == "shape") {
      read_shape();
    } else {
      header_.is_fortran_order = take("True");
      require(key == "fortran_order" && (header_.is_fortran_order || take("False")));
    }
  }

  void read_dtype() {
    if (take("[")) {
      fail("{} is a structured array.\n  Save each of its fields as an array of its own.", file_);
    }
    const std::string_view description = string();
    header_.is_big_endian = description.starts_with('>');
    const std::string_view code =
        description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
    for (const auto& [name, dtype] : kNpyTypes) {
      header_.dtype = dtype;
      if (name == code) return;
    }
    fail("{} holds {} (dtype {}).\n  Save it as booleans, integers, floats or complex numbers.",
         file_, unsupported_kind(code), excerpt(description));
  }

  void read_shape() {
    require(take("("));
    while (!take(")")) {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      require(error == std::errc() && size >= 0 && header_.shape.size() < kMostDimensions);
      rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
      header_.shape.push_back(size);
      take("L");  // Python 2's long integers
      require(take(",") || rest_.starts_with(')'));
    }
  }

  std::string_view text_;
  std::string_view rest_;
  std::string_view file_;
  ArrayHeader header_;
};

}  // namespace

bool is_npy(std::string_view start) noexcept { return start.starts_with("\x93NUMPY"); }

std::size_t npy_header_bytes(std::string_view start, std::string_view file) {
  if (start.size() < 12) fail("{} is cut short: it ends inside its header.", file);
  if (start[6] < 1 || start[6] > 3) {
    fail("{} has .npy version {}, and only 1 to 3 are known.", file,
         static_cast<unsigned>(static_cast<unsigned char>(start[6])));
  }
  std::size_t length = 0;
  for (std::size_t at = npy_text_start(start); at-- > 8;) {
    length = length << 8 | static_cast<unsigned char>(start[at]);
  }
  return npy_text_start(start) + length;
}

ArrayHeader parse_npy_header(std::string_view start, std::string_view file) {
  const std::size_t end = npy_header_bytes(start, file);
  ArrayHeader header =
      NpyDictionary(start.substr(0, end).substr(npy_text_start(start)), file).parse();
  header.data_offset = end;
  return header;
}

}  // namespace pinfeed::sources
