#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace pinfeed::detail {

/// The allocations and frees of one stream. Some blocks may never be freed.
struct Trace {
  struct Block {
    std::size_t bytes = 0;
    /// An index into `tags`.
    std::uint32_t tag = 0;
  };
  struct Operation {
    /// An index into `blocks`.
    std::uint32_t block = 0;
    bool allocates = false;
  };

  std::vector<Operation> operations{};
  /// In order of allocation.
  std::vector<Block> blocks{};
  /// The first is empty, for blocks without a tag.
  std::vector<std::string> tags{""};
};

class TraceBuilder {
 public:
  /// Returns the block's index.
  std::uint32_t allocate(std::size_t bytes, const std::string& tag = {});
  void free(std::uint32_t block) { trace_.operations.push_back({block, false}); }
  Trace& trace() noexcept { return trace_; }

 private:
  Trace trace_;
  std::unordered_map<std::string, std::uint32_t> tag_indexes_{{"", 0}};
};

/// CSV with the columns op (a or f), id and bytes, and tag if any block has one. The header is the
/// format's version: columns are found by name, and a later version only adds some.
std::string write_trace(const Trace& trace);

/// Also takes what a spreadsheet makes of a trace. Throws Error, with `name` and the line.
Trace parse_trace(std::string_view text, std::string_view name);
/// Refuses a file of over 1 GiB.
Trace read_trace(const std::string& path);

}  // namespace pinfeed::detail
