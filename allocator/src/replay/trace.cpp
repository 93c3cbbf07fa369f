#include <pinfeed/detail/trace.hpp>

#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <optional>

#include <sys/stat.h>

#include <pinfeed/detail/csv_reader.hpp>
#include <pinfeed/detail/encoding.hpp>
#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/parse.hpp>

namespace pinfeed::detail {
namespace {

constexpr std::size_t kLargestTraceBytes = std::size_t{1} << 30;
constexpr std::size_t kLargestTraceBlock = std::size_t{1} << 48;
constexpr std::size_t kNoColumn = ~std::size_t{0};

/// A leading apostrophe keeps a spreadsheet from running a tag as a formula.
bool needs_apostrophe(std::string_view tag) {
  return !tag.empty() && std::string_view("=+-@'\t\r").find(tag[0]) != std::string_view::npos;
}

std::string quote_tag(const std::string& tag) {
  if (tag.empty()) return {};
  std::string field = needs_apostrophe(tag) ? "\"'" : "\"";
  for (const char c : tag) field.append(c == '"' ? 2 : 1, c);
  return field + '"';
}

/// "3.7632E+04", but not "1.54E+08", where a narrow column may have dropped digits.
std::optional<std::size_t> parse_scientific(std::string_view text) {
  const std::size_t mark = text.find_first_of("eE");
  const auto power = parse_number<std::size_t>(text.substr(text.find_last_of("eE+") + 1));
  std::string digits(text.substr(0, mark));
  if (digits.size() > 1 && digits.find_first_of(".,") != 1) return std::nullopt;
  if (digits.size() > 1) digits.erase(1, 1);
  if (!power || *power >= digits.size() ||
      digits.find_first_not_of('0', *power + 1) != std::string::npos)
    return std::nullopt;
  return parse_number<std::size_t>(std::string_view(digits).substr(0, *power + 1));
}

/// A count of bytes as a spreadsheet may show it: "1536", "1536.0", "1,536", "1 536" or
/// "1.536.000". "1.536" could be either, but is no whole number unless the point groups digits.
std::optional<std::size_t> parse_count(std::string_view text) {
  if (const auto plain = parse_number<std::size_t>(text)) return plain;
  if (text.find_first_of("eE") != std::string_view::npos) return parse_scientific(text);
  const std::size_t point = text.find_last_not_of('0');
  const bool has_zero_fraction = point != std::string_view::npos &&
                                 (text[point] == '.' || text[point] == ',') &&
                                 text.size() - point != 4;
  if (has_zero_fraction) text = text.substr(0, point);
  for (const std::string_view mark : {",", ".", " ", "'", "_", "\u00a0", "\u202f"}) {
    std::string digits(text);
    for (std::size_t group = 3; digits.size() > group + mark.size(); group += 3) {
      const std::size_t at = digits.size() - group - mark.size();
      if (digits.compare(at, mark.size(), mark) != 0) break;
      digits.erase(at, mark.size());
    }
    // "1.000" is 1 or 1000, and nothing in the field says which.
    const bool ambiguous =
        mark == "." && digits.size() + 1 == text.size() && text.ends_with(".000");
    if (const auto count = parse_number<std::size_t>(digits); count && !ambiguous) return count;
  }
  return std::nullopt;
}

struct TraceColumns {
  std::size_t op = kNoColumn, id = kNoColumn, bytes = kNoColumn, tag = kNoColumn;

  explicit TraceColumns(const CsvRow& header) : count(header.written_cells) {
    for (std::size_t i = header.size(); i-- > 0;) {
      const std::string name = ascii_lower(trimmed(header[i]));
      if (name == "op") op = i;
      if (name == "id") id = i;
      if (name == "bytes") bytes = i;
      if (name == "tag") tag = i;
    }
  }
  bool is_header() const { return op != kNoColumn && id != kNoColumn && bytes != kNoColumn; }

  std::size_t count;
};

class TraceParser {
 public:
  TraceParser(const CsvReader& reader, const TraceColumns& columns, std::string_view name)
      : reader_(reader), columns_(columns), name_(name) {}

  Trace parse() {
    while (reader_.next(row_)) {
      if (row_.has_open_quote && !row_.text.starts_with('#')) refuse("a quote is never closed");
      if (row_[0].starts_with('#') || row_[0] == "\x1a") continue;
      if (row_.size() > columns_.count) {
        refuse(
            fmt::format("there are {} fields, and the header has {}", row_.size(), columns_.count));
      }
      read_operation();
    }
    if (builder_.trace().operations.empty()) {
      throw Error(fmt::format("{} has a header and no operations.", printable(name_)));
    }
    return std::move(builder_.trace());
  }

 private:
  std::string_view field(std::size_t column) const { return trimmed(row_[column]); }
  std::string shown(std::size_t column) const { return printable(field(column).substr(0, 40)); }

  [[noreturn]] void refuse(std::string_view problem) const {
    throw Error(fmt::format("{}, line {}: {}.", printable(name_), row_.line, problem));
  }

  std::size_t read_bytes() const {
    const std::optional<std::size_t> bytes = parse_count(field(columns_.bytes));
    if (!bytes || *bytes > kLargestTraceBlock) {
      refuse(
          fmt::format("bytes must be a whole number up to 2^48 with all its digits, and is \"{}\"",
                      shown(columns_.bytes)));
    }
    return *bytes;
  }

  void read_operation() {
    const std::string op = ascii_lower(field(columns_.op));
    if (op == "op") return;  // The header again, as where two files were joined.
    if (op != "a" && op != "f")
      refuse(fmt::format("op must be a (allocate) or f (free), and is \"{}\"", shown(columns_.op)));
    const std::string id(field(columns_.id));
    if (id.empty()) refuse("the id is missing");
    if (op == "a") {
      read_allocation(id);
    } else {
      read_free(id);
    }
  }

  void read_allocation(const std::string& id) {
    if (live_.contains(id))
      refuse(fmt::format("block {} is allocated again before it is freed", shown(columns_.id)));
    std::string tag(row_[columns_.tag]);
    if (tag.starts_with('\'') && needs_apostrophe(std::string_view(tag).substr(1))) tag.erase(0, 1);
    live_[id] = builder_.allocate(read_bytes(), tag);
  }

  void read_free(const std::string& id) {
    const auto block = live_.extract(id);
    if (block.empty())
      refuse(
          fmt::format("block {} is freed, but is not live (a double free?)", shown(columns_.id)));
    const std::size_t bytes = builder_.trace().blocks[block.mapped()].bytes;
    if (!field(columns_.bytes).empty() && read_bytes() != 0 && read_bytes() != bytes) {
      refuse(fmt::format("block {} has {} bytes, and is freed with {}", shown(columns_.id), bytes,
                         read_bytes()));
    }
    builder_.free(block.mapped());
  }

  CsvReader reader_;
  TraceColumns columns_;
  std::string_view name_;
  CsvRow row_;
  std::unordered_map<std::string, std::uint32_t> live_;
  TraceBuilder builder_;
};

}  // namespace

std::uint32_t TraceBuilder::allocate(std::size_t bytes, const std::string& tag) {
  const auto [entry, is_new] = tag_indexes_.try_emplace(tag, trace_.tags.size());
  if (is_new) trace_.tags.push_back(tag);
  const auto block = static_cast<std::uint32_t>(trace_.blocks.size());
  trace_.blocks.push_back({bytes, entry->second});
  trace_.operations.push_back({block, true});
  return block;
}

std::string write_trace(const Trace& trace) {
  const bool tagged = trace.tags.size() > 1;
  std::string text = tagged ? "op,id,bytes,tag\n" : "op,id,bytes\n";
  for (const auto& [id, allocates] : trace.operations) {
    const Trace::Block& block = trace.blocks[id];
    text += fmt::format("{},{},{}", allocates ? 'a' : 'f', id, block.bytes);
    if (tagged) text += ',' + (allocates ? quote_tag(trace.tags[block.tag]) : std::string());
    text += '\n';
  }
  return text;
}

Trace parse_trace(std::string_view text, std::string_view name) {
  // Titles and notes may stand above the header, whose names also give away the separator.
  constexpr std::size_t kLastHeaderLine = 50;
  DecodedText wide;
  if (const std::string encoding = wide_encoding_by_mark(text); !encoding.empty()) {
    wide = decode_text(text, encoding);
    if (!wide.is_whole) fail("{} starts like {} text, but is not.", name, encoding);
    text = wide.text;
  }
  CsvRow row;
  for (const char separator : {',', ';', '\t', '|'}) {
    CsvReader reader{name, text, separator};
    while (reader.line <= kLastHeaderLine && reader.next(row)) {
      const TraceColumns columns(row);
      if (columns.is_header()) return TraceParser(reader, columns, name).parse();
    }
  }
  throw Error(fmt::format(
      "{} is no allocation trace: {}.\n"
      "  A trace is CSV with the header op,id,bytes and rows such as a,0,1024 and f,0,1024.",
      printable(name), text.empty() ? "it is empty" : "the header was not found"));
}

Trace read_trace(const std::string& path) {
  const auto refuse = [&](const std::string& why) {
    return Error(fmt::format("cannot read the trace {}: {}.", printable(path), why));
  };
  const std::string too_large =
      "it is larger than the limit of " + format_bytes(kLargestTraceBytes);
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  if (!file) throw refuse(errno_text(errno));
  struct stat status {};
  if (fstat(fileno(file.get()), &status) == 0 &&
      static_cast<std::size_t>(status.st_size) > kLargestTraceBytes) {
    throw refuse(too_large);
  }
  std::string text;
  std::array<char, 1 << 16> piece{};
  while (const std::size_t count = std::fread(piece.data(), 1, piece.size(), file.get())) {
    if (text.size() + count > kLargestTraceBytes) throw refuse(too_large);
    text.append(piece.data(), count);
  }
  if (std::ferror(file.get()) != 0) throw refuse(errno_text(errno));
  return parse_trace(text, path);
}

}  // namespace pinfeed::detail
