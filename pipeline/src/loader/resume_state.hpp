#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The stored form of a loader's place. Every version that was ever written must still be read.

namespace pinfeed::detail {

/// The data set's content_fingerprint(reads). It is 0 where nothing was compared.
struct Content {
  std::uint64_t reads = 0;
  std::uint64_t fingerprint = 0;
};

struct IndexedState {
  std::uint64_t samples = 0;
  std::uint64_t fingerprint = 0;
  std::string sampler{};
  std::uint64_t seed = 0;
  std::int64_t epoch = 0;
  /// How much of the epoch's order all ranks together have delivered.
  std::uint64_t position = 0;
  /// As the epoch's order was made with. Zero before its first batch.
  std::uint64_t global_batch_size = 0;
  std::string sampler_state{};
  Content content{};
};

struct StreamState {
  struct Part {
    std::uint64_t samples = 0;
    bool ended = false;
    /// What its reader saved after those samples.
    std::string saved{};
  };

  std::uint64_t fingerprint = 0;
  std::uint64_t seed = 0;
  std::int64_t epoch = 0;
  std::uint64_t rank = 0;
  std::uint64_t world_size = 1;
  /// This rank's parts, and whose batch comes next. Empty before the epoch's first batch.
  std::vector<Part> parts{};
  std::uint64_t turn = 0;
};

std::string to_json(const IndexedState& state);
std::string to_json(const StreamState& state);

/// These throw Error, with the reason, for any other text.
IndexedState parse_indexed_state(std::string_view text);
StreamState parse_stream_state(std::string_view text);

}  // namespace pinfeed::detail
