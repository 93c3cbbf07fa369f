#include "loader/resume_state.hpp"

#include <fmt/core.h>

#include <charconv>
#include <limits>
#include <nlohmann/json.hpp>

#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed::detail {
namespace {

using StateJson = nlohmann::ordered_json;

constexpr std::string_view kStateFormat = "pinfeed-state";
constexpr std::uint64_t kStateVersion = 1;
constexpr std::size_t kLargestStateBytes = std::size_t{256} << 20;
constexpr int kDeepestState = 32;
constexpr std::size_t kMostStreamParts = 1024;
constexpr std::size_t kMostContentReads = 4096;
/// Leaves room to count on without overflow.
constexpr std::uint64_t kLargestCount = std::uint64_t{1} << 53;

[[noreturn]] void throw_not_a_state(const std::string& reason) {
  throw Error(fmt::format("this is not a pinfeed resume state: {}.\n  Pass {}, whole.", reason,
                          spelled({"the text that state() returned", "what state_dict() returned",
                                   "the file that --save-state wrote"})));
}

/// Saved texts may hold any bytes, and JSON may not.
std::string to_hex(std::string_view bytes) {
  std::string hex;
  for (const char byte : bytes) hex += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return hex;
}

const StateJson& member(const StateJson& object, const char* key, StateJson::value_t type) {
  const auto found = object.find(key);
  if (found == object.end()) throw_not_a_state(fmt::format("\"{}\" is missing", key));
  if (found->type() != type) throw_not_a_state(fmt::format("\"{}\" has a wrong value", key));
  return *found;
}

std::uint64_t count_member(const StateJson& object, const char* key) {
  const auto count = member(object, key, StateJson::value_t::number_unsigned).get<std::uint64_t>();
  if (count > kLargestCount) throw_not_a_state(fmt::format("\"{}\" is too large", key));
  return count;
}

std::string text_member(const StateJson& object, const char* key) {
  return member(object, key, StateJson::value_t::string).get<std::string>();
}

std::uint64_t parse_digits(std::string_view digits, int base, const char* key) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end()) {
    throw_not_a_state(fmt::format("\"{}\" has a wrong value", key));
  }
  return value;
}

/// 64-bit values are stored as text, since many JSON tools round numbers to 53 bits.
std::uint64_t wide_member(const StateJson& object, const char* key, int base) {
  return parse_digits(text_member(object, key), base, key);
}

std::string bytes_member(const StateJson& object, const char* key) {
  const std::string hex = text_member(object, key);
  if (hex.size() % 2 != 0) throw_not_a_state(fmt::format("\"{}\" is cut short", key));
  std::string bytes;
  for (std::size_t i = 0; i < hex.size(); i += 2) {
    bytes += static_cast<char>(parse_digits(std::string_view(hex).substr(i, 2), 16, key));
  }
  return bytes;
}

StateJson state_head(std::string_view kind, std::uint64_t fingerprint, std::uint64_t seed,
                     std::int64_t epoch) {
  return {{"format", kStateFormat},
          {"version", kStateVersion},
          {"kind", kind},
          {"fingerprint", fmt::format("{:016x}", fingerprint)},
          {"seed", std::to_string(seed)},
          {"epoch", epoch}};
}

template <class State>
StateJson parse_state_head(std::string_view text, std::string_view kind, State& state) {
  if (text.size() > kLargestStateBytes) {
    throw_not_a_state("it is over " + format_bytes(kLargestStateBytes));
  }
  const auto limit_depth = [](int depth, StateJson::parse_event_t, StateJson&) {
    if (depth > kDeepestState) throw_not_a_state("it is nested too deeply");
    return true;
  };
  StateJson json = StateJson::parse(text, limit_depth, false);
  if (!json.is_object()) throw_not_a_state("it is not a JSON object, or it is cut short");
  if (text_member(json, "format") != kStateFormat) throw_not_a_state("it has another \"format\"");
  if (const std::uint64_t version = count_member(json, "version"); version != kStateVersion) {
    throw Error(fmt::format(
        "this resume state has version {}, and this pinfeed reads version {}. Upgrade pinfeed.",
        version, kStateVersion));
  }
  if (const std::string found = text_member(json, "kind"); found != kind) {
    throw Error(fmt::format(
        R"(this resume state is from another data set: its kind is "{}", and the loader's is "{}".)",
        printable(found), kind));
  }
  state.fingerprint = wide_member(json, "fingerprint", 16);
  state.seed = wide_member(json, "seed", 10);
  state.epoch = static_cast<std::int64_t>(count_member(json, "epoch"));
  return json;
}

std::string dump_state(const StateJson& json) {
  return json.dump(-1, ' ', false, StateJson::error_handler_t::replace);
}

}  // namespace

std::string to_json(const IndexedState& state) {
  StateJson json = state_head("indexed", state.fingerprint, state.seed, state.epoch);
  json["position"] = state.position;
  json["samples"] = state.samples;
  json["global_batch_size"] = state.global_batch_size;
  json["sampler"] = state.sampler;
  json["sampler_state"] = to_hex(state.sampler_state);
  if (state.content.fingerprint != 0) {
    json["content"] = fmt::format("{:016x}", state.content.fingerprint);
    json["content_reads"] = state.content.reads;
  }
  return dump_state(json);
}

std::string to_json(const StreamState& state) {
  StateJson json = state_head("stream", state.fingerprint, state.seed, state.epoch);
  json["rank"] = state.rank;
  json["world_size"] = state.world_size;
  json["turn"] = state.turn;
  StateJson& parts = json["parts"] = StateJson::array();
  for (const StreamState::Part& part : state.parts) {
    parts.push_back(
        {{"samples", part.samples}, {"ended", part.ended}, {"saved", to_hex(part.saved)}});
  }
  return dump_state(json);
}

IndexedState parse_indexed_state(std::string_view text) {
  IndexedState state;
  const StateJson json = parse_state_head(text, "indexed", state);
  state.position = count_member(json, "position");
  state.samples = count_member(json, "samples");
  state.global_batch_size = count_member(json, "global_batch_size");
  state.sampler = text_member(json, "sampler");
  state.sampler_state = bytes_member(json, "sampler_state");
  if (json.contains("content")) {
    state.content = {count_member(json, "content_reads"), wide_member(json, "content", 16)};
    if (state.content.reads > kMostContentReads)
      throw_not_a_state("\"content_reads\" is too large");
  }
  if (state.position > 0 && state.global_batch_size == 0) {
    throw_not_a_state("\"global_batch_size\" is 0 in mid-epoch");
  }
  return state;
}

StreamState parse_stream_state(std::string_view text) {
  StreamState state;
  const StateJson json = parse_state_head(text, "stream", state);
  state.rank = count_member(json, "rank");
  state.world_size = count_member(json, "world_size");
  state.turn = count_member(json, "turn");
  const StateJson& parts = member(json, "parts", StateJson::value_t::array);
  if (parts.size() > kMostStreamParts) throw_not_a_state("it has too many parts");
  for (const StateJson& part : parts) {
    state.parts.push_back({count_member(part, "samples"),
                           member(part, "ended", StateJson::value_t::boolean).get<bool>(),
                           bytes_member(part, "saved")});
  }
  if (state.turn >= std::max<std::size_t>(1, parts.size())) {
    throw_not_a_state("\"turn\" names no part");
  }
  return state;
}

}  // namespace pinfeed::detail
