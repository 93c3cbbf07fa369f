#include <pinfeed/memory_snapshot.hpp>

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include <nlohmann/json.hpp>

#include <pinfeed/detail/trace.hpp>

#include "address.hpp"

namespace pinfeed {
namespace {

using SnapshotJson = nlohmann::ordered_json;
using SnapshotState = MemorySnapshot::State;
using SnapshotAction = MemorySnapshot::Action;

SnapshotJson frames_json(const std::string& tag) {
  SnapshotJson frames = SnapshotJson::array();
  if (!tag.empty()) frames.push_back({{"filename", "tag"}, {"line", 0}, {"name", tag}});
  return frames;
}

SnapshotJson segment_json(const MemorySnapshot::Segment& segment, Device device) {
  constexpr std::array kStates{"active_allocated", "active_pending_free", "inactive"};
  std::size_t allocated = 0;
  std::size_t active = 0;
  std::size_t requested = 0;
  SnapshotJson blocks = SnapshotJson::array();
  for (const MemorySnapshot::Block& block : segment.blocks) {
    allocated += block.state == SnapshotState::allocated ? block.bytes : 0;
    active += block.state != SnapshotState::inactive ? block.bytes : 0;
    requested += block.requested_bytes;
    blocks.push_back({{"address", block.address},
                      {"size", block.bytes},
                      {"requested_size", block.requested_bytes},
                      {"state", kStates.at(static_cast<std::size_t>(block.state))},
                      {"frames", frames_json(block.tag)}});
  }
  return {{"device", device.index()},
          {"address", segment.address},
          {"total_size", segment.bytes},
          {"allocated_size", allocated},
          {"active_size", active},
          {"requested_size", requested},
          {"stream", detail::address_of(segment.stream)},
          {"segment_type", segment.is_small ? "small" : "large"},
          {"segment_pool_id", segment.graph_pool},
          {"is_expandable", segment.is_expandable},
          {"frames", SnapshotJson::array()},
          {"blocks", std::move(blocks)}};
}

SnapshotJson event_json(const MemorySnapshot::Event& event) {
  constexpr std::array kActions{"alloc",        "free_requested", "free_completed", "segment_alloc",
                                "segment_free", "segment_map",    "segment_unmap",  "oom"};
  return {{"action", kActions.at(static_cast<std::size_t>(event.action))},
          {"addr", event.address},
          {"size", event.bytes},
          {"stream", detail::address_of(event.stream)},
          {"time_us", event.time_us},
          {"frames", frames_json(event.tag)}};
}

template <class Visit>
void for_each_allocated(const MemorySnapshot& snapshot, Visit visit) {
  for (const MemorySnapshot::Segment& segment : snapshot.segments) {
    for (const MemorySnapshot::Block& block : segment.blocks) {
      if (block.state == SnapshotState::allocated) visit(block);
    }
  }
}

}  // namespace

std::vector<TagUsage> MemorySnapshot::by_tag() const {
  std::map<std::string_view, std::size_t> positions;
  std::vector<TagUsage> tags;
  for_each_allocated(*this, [&](const Block& block) {
    const auto [entry, is_new] = positions.emplace(block.tag, tags.size());
    if (is_new) tags.push_back({.tag = block.tag});
    tags[entry->second].bytes += block.bytes;
    ++tags[entry->second].blocks;
  });
  std::ranges::stable_sort(tags, std::greater{}, &TagUsage::bytes);
  return tags;
}

std::string MemorySnapshot::to_json() const {
  SnapshotJson root{{"version", 1},
                    {"segments", SnapshotJson::array()},
                    {"device_traces", SnapshotJson::array()}};
  for (const Segment& segment : segments) root["segments"].push_back(segment_json(segment, device));
  SnapshotJson& traces = root["device_traces"];
  for (int index = 0; index <= std::max(device.index(), 0); ++index)
    traces.push_back(SnapshotJson::array());
  for (const Event& event : history) traces.back().push_back(event_json(event));
  return root.dump(-1, ' ', true, SnapshotJson::error_handler_t::replace);
}

std::string MemorySnapshot::to_csv() const {
  detail::TraceBuilder trace;
  std::unordered_map<std::uintptr_t, std::uint32_t> ids;
  // A block is older than the history if the first that is heard of its address is not an alloc.
  std::unordered_set<std::uintptr_t> heard;
  for (const Event& event : history) {
    const bool frees = event.action == SnapshotAction::free_requested;
    if ((frees || event.action == SnapshotAction::alloc) && heard.insert(event.address).second &&
        frees) {
      ids[event.address] = trace.allocate(event.bytes, event.tag);
    }
  }
  for_each_allocated(*this, [&](const Block& block) {
    if (!heard.contains(block.address)) trace.allocate(block.requested_bytes, block.tag);
  });
  for (const Event& event : history) {
    if (event.action == SnapshotAction::alloc)
      ids[event.address] = trace.allocate(event.bytes, event.tag);
    if (event.action == SnapshotAction::free_requested) trace.free(ids.at(event.address));
  }
  return detail::write_trace(trace.trace());
}

std::vector<TagChange> diff(const MemorySnapshot& before, const MemorySnapshot& after) {
  std::map<std::string_view, TagChange> changes;
  const auto count = [&](const MemorySnapshot& snapshot, std::int64_t sign) {
    for_each_allocated(snapshot, [&](const MemorySnapshot::Block& block) {
      changes[block.tag].bytes += sign * static_cast<std::int64_t>(block.bytes);
      changes[block.tag].blocks += sign;
    });
  };
  count(before, -1);
  count(after, 1);
  std::vector<TagChange> result;
  for (const auto& [tag, change] : changes) {
    if (change.bytes != 0 || change.blocks != 0)
      result.push_back({std::string(tag), change.bytes, change.blocks});
  }
  std::ranges::stable_sort(result, std::greater{}, &TagChange::bytes);
  return result;
}

}  // namespace pinfeed
