#include "worker.hpp"

#include <sched.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include <pinfeed/detail/run_lead.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed::detail {
namespace {

/// Three rounds then wake 20 workers.
constexpr int kWokenByEach = 4;

thread_local const Worker* serving_worker = nullptr;

template <class T>
void raise_to(std::atomic<T>& word, T value) {
  for (T seen = word; seen < value && !word.compare_exchange_weak(seen, value);) {
  }
}

}  // namespace

void keep_to(const std::vector<int>& cpus, int pid) {
  if (cpus.empty()) return;
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  sched_setaffinity(pid, sizeof(set), &set);
}

double run_lead() noexcept { return serving_worker != nullptr ? serving_worker->lead() : 0; }

Worker::Worker(Ring& ring, Job& job, int id)
    : Worker(ring.control(), ring.space().descriptors(), job, id, -1) {
  ring_ = &ring;
}

Worker::Worker(RingControl& control, std::array<int, 2> files, Job& job, int id, int doorbell)
    : control_(control),
      files_(files),
      own_(control_.workers[static_cast<std::size_t>(id)]),
      job_(job),
      id_(id),
      doorbell_(doorbell),
      fixed_(control_.slots.size()),
      mapped_(control_.slots.size()) {}

void Worker::serve(const std::vector<int>& cpus) noexcept {
  RingHeader& header = *control_.header;
  const auto give_up = [&](std::string_view reason) {
    reason.copy(own_.failure.data(), own_.failure.size() - 1);
    own_.failed = true;
    header.change.notify();
  };
  try {
    keep_to(cpus, 0);
    job_.start(id_);
    own_.started = true;
    serving_worker = this;
    for (;;) {
      const std::uint32_t work_seen = header.work.value();
      const std::uint32_t activity_seen = header.activity.value();
      if (header.stopping) break;
      if (id_ >= header.active_workers) {
        header.activity.wait(activity_seen);
      } else if (!do_run()) {
        header.work.wait(work_seen);
        has_slept_ = true;
      }
    }
    job_.stop(id_);
  } catch (const std::exception& error) {
    give_up(error.what());
  } catch (...) {
    give_up("an exception that is not a std::exception");
  }
  serving_worker = nullptr;
}

double Worker::lead() const noexcept {
  const std::uint64_t own = slot().request_number;
  double earlier = 0;
  double used = 0;
  for (const SlotControl& each : control_.slots) {
    const std::uint64_t number = each.request_number;
    used += number != 0 ? 1 : 0;
    earlier += number != 0 && number < own ? 1 : 0;
  }
  return earlier / used;
}

bool Worker::do_run() {
  if (!claim()) return false;
  if (std::exchange(has_slept_, false) && run_ + 1 < slot().run_count) {
    control_.header->work.notify(kWokenByEach);
  }
  if (doorbell_ >= 0 && !fixed_[slot_].owner) fixed_[slot_] = map(slot().fixed);
  try {
    job_.run(*this);
  } catch (const RunAbandoned&) {  // NOLINT(bugprone-empty-catch): nobody reads the result
  }
  finish_run();
  return true;
}

bool Worker::is_for_us(std::uint32_t word) const noexcept {
  return word == run_word::kOpen || word == run_word::open_for(id_);
}

std::optional<Worker::Offer> Worker::oldest_offer() const {
  std::optional<Offer> oldest;
  for (std::size_t slot = 0; slot < control_.slots.size(); ++slot) {
    const std::uint64_t request_number = control_.slots[slot].request_number;
    if (oldest && request_number >= oldest->request_number) continue;
    const auto runs = control_.slots[slot].active_runs();
    const auto found = std::find_if(runs.begin(), runs.end(),
                                    [this](std::uint32_t word) { return is_for_us(word); });
    if (found != runs.end())
      oldest = {request_number, slot, static_cast<std::size_t>(found - runs.begin())};
  }
  return oldest;
}

bool Worker::claim() {
  while (const std::optional<Offer> offer = oldest_offer()) {
    std::atomic<std::uint32_t>& word = control_.slots[offer->slot].runs[offer->run];
    std::uint32_t seen = word;
    // Requests for one worker are done in order, and a scan misses one that is opened behind it.
    if (!is_for_us(seen) || (seen != run_word::kOpen && oldest_offer() != offer)) continue;
    // The slot may hold a later request by now. That is as good: the request is read after the
    // claim.
    if (!word.compare_exchange_strong(seen, run_word::claimed_by(id_))) continue;
    slot_ = offer->slot;
    run_ = offer->run;
    return true;
  }
  return false;
}

void Worker::finish_run() {
  set_item(-1);
  ++own_.finished_runs;
  slot().runs[run_] = run_word::kClosed;
  if (slot().is_idle()) control_.header->change.notify();
}

std::span<std::byte> Worker::fixed() const noexcept {
  return {doorbell_ < 0 ? slot().fixed.parent_address : fixed_[slot_].address,
          slot().fixed.size_bytes};
}

ArenaBlock Worker::allocate(std::size_t size_bytes, std::size_t blocks_in_request) {
  SlotControl& shared = slot();
  const std::size_t blocks = ++shared.arena_blocks;
  raise_to<std::uint64_t>(shared.largest_block_bytes, size_bytes);
  for (;;) {
    const std::uint32_t room_seen = control_.header->room.value();
    const std::uint32_t extents_known = shared.extent_count;
    if (const auto offset = shared.try_allocate(size_bytes, extents_known))
      return {*offset, at({*offset, size_bytes})};
    if (is_abandoned()) throw RunAbandoned{};
    const std::size_t so_far = shared.arena_used + size_bytes;
    // Without the largest, since one huge sample says nothing about those to come.
    const std::size_t usual = (so_far - std::min<std::size_t>(so_far, shared.largest_block_bytes)) /
                              std::max<std::size_t>(blocks - 1, 1);
    const std::size_t blocks_to_come = blocks_in_request - std::min(blocks, blocks_in_request);
    ask_for_room(extents_known, size_bytes, so_far + usual * blocks_to_come);
    control_.header->room.wait(room_seen);
  }
}

void Worker::ask_for_room(std::uint32_t extents_known, std::size_t size_bytes,
                          std::size_t total_bytes) {
  raise_to<std::uint64_t>(slot().wanted_bytes, size_bytes);
  slot().expected_total_bytes = total_bytes;
  raise_to(slot().wanted_extents, extents_known + 1);
  if (doorbell_ < 0) {
    ring_->grow_arenas();
  } else {
    eventfd_write(doorbell_, 1);
  }
}

std::span<std::byte> Worker::at(const SlotRef& ref) {
  if (ref.in_fixed_part) return fixed().subspan(ref.offset, ref.size_bytes);
  const auto [extent, start] = slot().locate(ref.offset);
  return {extent_address(extent) + start, ref.size_bytes};
}

Mapping Worker::map(const FileRange& extent) const {
  return map_file(files_.at(extent.file), extent.offset, extent.size_bytes);
}

std::byte* Worker::extent_address(std::uint32_t extent) {
  const FileRange& wanted = slot().extents[extent];
  if (doorbell_ < 0) return wanted.parent_address;
  std::vector<MappedExtent>& mapped = mapped_[slot_];
  mapped.resize(slot().extent_count);
  MappedExtent& entry = mapped[extent];
  if (entry.extent != wanted) {
    entry = {wanted, map(wanted)};
  }
  return entry.mapping.address;
}

void Worker::set_item(std::int64_t item) noexcept {
  own_.item.store(item, std::memory_order_relaxed);
}

bool Worker::is_abandoned() const noexcept { return slot().abandoned || control_.header->stopping; }

}  // namespace pinfeed::detail
