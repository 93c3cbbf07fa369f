#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <pinfeed/detail/object.hpp>
#include <pinfeed/detail/read_scope.hpp>

namespace pinfeed::storage {

struct WantedRange {
  ByteRange range;
  /// Between ranges whose numbers differ by at most 1 lies nothing that another reader wants, so
  /// one request may span the gap.
  std::uint64_t number = 0;
};

struct WindowOptions {
  /// Without it, every range is local and no memory is shared.
  bool has_remote_ranges = false;
  /// Of the memory that it may take, unless PINFEED_READ_AHEAD_BYTES says otherwise.
  std::size_t max_bytes = 0;
  /// How many ranges may be needed at once.
  std::size_t needed_ranges = 0;
  /// A range's neighbours are expected within this many groups after its own.
  std::size_t reach = 0;
};

/// Reads ahead of a reader whose order is known. Ranges come in groups, which are first added, then
/// needed and at last released, each in the same order. Its threads read remote ranges into memory
/// that forked readers share, and local ones into the page cache. Neighbours become one request.
/// The reads run a number of groups ahead of the needed ones, which grows while readers must wait.
/// For one thread at a time.
class ReadWindow {
 public:
  explicit ReadWindow(const WindowOptions& options);
  ~ReadWindow();

  /// False while enough is known ahead, or the limit in bytes is reached.
  bool wants_group() const;
  /// Changes WindowOptions::reach.
  void set_reach(std::size_t groups);
  void add_group(std::span<const WantedRange> ranges);
  /// Readers may now ask for the next group, under the ids that this returns.
  RangeIds need_group();
  void release_group();
  /// Drops every group.
  void clear();
  /// Starts the reads that the calls above have made possible.
  void advance();

  /// These two are for a window with remote ranges. The table may outlive it.
  const std::shared_ptr<RangeTable>& table() const noexcept;
  const Traffic& traffic() const noexcept;

  /// Grows while local reads come from the page cache, and falls quickly when they do not.
  std::size_t quick_reads() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace pinfeed::storage
