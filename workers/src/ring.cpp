#include <pinfeed/detail/ring.hpp>

#include <algorithm>
#include <mutex>
#include <utility>

#include <pinfeed/error.hpp>

#include "arena_sizer.hpp"
#include "ring_control.hpp"
#include "shared_space.hpp"

namespace pinfeed::detail {
namespace {

struct SlotSegments {
  SharedSegment fixed;
  std::vector<SharedSegment> arena;
  std::exception_ptr error;
  /// Whether the arena's fill says something about what requests need.
  bool has_result = false;

  std::size_t arena_bytes() const {
    std::size_t total = 0;
    for (const SharedSegment& segment : arena) total += segment.extent.size_bytes;
    return total;
  }
};

}  // namespace

struct Ring::State {
  explicit State(RingOptions ring_options)
      : options(std::move(ring_options)),
        space(options),
        sizer(options.arena_bytes, options.has_headroom) {}

  void add_extent(std::size_t slot, SharedSegment segment) {
    SlotControl& shared = control.slots[slot];
    shared.extents.at(slots[slot].arena.size()) = segment.extent;
    slots[slot].arena.push_back(std::move(segment));
    ++shared.extent_count;
  }

  void add_slot(const SharedSegment& fixed, const SharedSegment& arena) {
    slots.at(usable_slots).fixed = fixed;
    control.slots[usable_slots].fixed = fixed.extent;
    add_extent(usable_slots, arena);
    ++usable_slots;
  }

  void grow(std::size_t slot, std::size_t size_bytes, std::size_t expected_bytes = 0) {
    const std::size_t arena_bytes =
        std::max(slots[slot].arena_bytes() + size_bytes, expected_bytes);
    const std::size_t ring_bytes = options.slots * (options.fixed_bytes + arena_bytes);
    add_extent(slot, space.reserve({&size_bytes, 1}, ring_bytes).front());
  }

  void withdraw_runs(std::size_t slot) const {
    SlotControl& shared = control.slots[slot];
    shared.abandoned = true;
    for (auto& word : shared.active_runs()) {
      std::uint32_t open = run_word::open_for(shared.only_worker);
      word.compare_exchange_strong(open, run_word::kClosed);
    }
    control.header->room.notify();
    control.header->change.notify();
  }

  RingOptions options;
  SharedSpace space;
  Descriptor control_file;
  Mapping control_memory;
  RingControl control;

  std::mutex mutex;
  ArenaSizer sizer;
  std::vector<SlotSegments> slots;
  std::atomic<std::size_t> usable_slots{0};
  std::atomic<std::uint64_t> requests_opened{0};
};

std::size_t SlotMemory::arena_used_bytes() const noexcept {
  return arena.empty() ? 0 : arena.back().offset + arena.back().bytes.size();
}

std::span<std::byte> SlotMemory::at(const SlotRef& ref) const {
  if (ref.size_bytes == 0) return {};
  const ArenaBlock fixed_part{0, fixed};
  for (const ArenaBlock& part : ref.in_fixed_part ? std::span(&fixed_part, 1) : std::span(arena)) {
    const std::uint64_t start = ref.offset - part.offset;
    if (ref.offset >= part.offset && start < part.bytes.size() &&
        ref.size_bytes <= part.bytes.size() - start) {
      return part.bytes.subspan(start, ref.size_bytes);
    }
  }
  throw WorkerError(
      "a worker has overwritten the ring's records.\n  Check that the data set writes only inside "
      "its fields; to debug it in this process, rerun with num_workers=0.");
}

std::string_view SlotMemory::text_at(const SlotRef& ref) const {
  return {reinterpret_cast<const char*>(at(ref).data()), ref.size_bytes};
}

Ring::Ring(RingOptions options) : state_(std::make_unique<State>(std::move(options))) {
  State& state = *state_;
  const std::size_t slots = state.options.slots + state.options.spare_slots;
  const auto workers = static_cast<std::size_t>(state.options.workers);

  std::vector<std::size_t> sizes;
  for (std::size_t slot = 0; slot < state.options.slots; ++slot) {
    sizes.insert(sizes.end(), {state.options.fixed_bytes, state.options.arena_bytes});
  }
  const std::vector<SharedSegment> segments = state.space.reserve(sizes, 0);

  const std::size_t control_bytes =
      sizeof(RingHeader) + slots * sizeof(SlotControl) + workers * sizeof(WorkerControl);
  state.control_file = make_memory_file(control_bytes);
  state.control_memory = map_file(state.control_file.get(), 0, control_bytes);
  auto* header = new (state.control_memory.address) RingHeader;
  header->slot_count = slots;
  header->worker_count = workers;
  state.control = RingControl::at(state.control_memory.address);
  state.control.descriptor = state.control_file.get();
  std::ranges::uninitialized_value_construct(state.control.slots);
  std::ranges::uninitialized_value_construct(state.control.workers);
  state.control.header->active_workers = state.options.workers;

  state.slots.resize(slots);
  for (std::size_t i = 0; i < segments.size(); i += 2) state.add_slot(segments[i], segments[i + 1]);
}

Ring::~Ring() = default;

std::size_t Ring::slot_count() const noexcept { return state_->slots.size(); }

std::size_t Ring::usable_slots() const noexcept { return state_->usable_slots; }

void Ring::add_slots(std::size_t count) {
  const std::lock_guard lock(state_->mutex);
  const std::size_t fixed_bytes = whole_pages(state_->options.fixed_bytes);
  const std::size_t arena_bytes = whole_pages(state_->sizer.size_for_new_slot());
  // One segment for all, since pinning one costs a millisecond however small it is.
  const SharedSegment all = state_->space.reserve_in_memfd(count * (fixed_bytes + arena_bytes));
  for (std::size_t start = 0; start < all.extent.size_bytes; start += fixed_bytes + arena_bytes)
    state_->add_slot(all.part(start, fixed_bytes), all.part(start + fixed_bytes, arena_bytes));
}

std::size_t Ring::reserved_bytes() const noexcept { return state_->space.reserved_bytes(); }

void Ring::recycle(std::size_t slot) {
  const std::lock_guard lock(state_->mutex);
  SlotControl& shared = state_->control.slots[slot];
  SlotSegments& segments = state_->slots[slot];
  if (std::exchange(segments.has_result, false) && !shared.abandoned) {
    state_->sizer.note_use(shared.arena_used);
  }
  segments.error = nullptr;
  shared.arena_used = 0;
  shared.arena_blocks = 0;
  const std::size_t largest_block_bytes = shared.largest_block_bytes.exchange(0);
  shared.wanted_extents = 0;
  shared.wanted_bytes = 0;
  shared.abandoned = false;
  const std::size_t capacity_bytes = segments.arena_bytes();
  const auto size_bytes = state_->sizer.refit(capacity_bytes);
  if (!size_bytes) return;
  // Unpinning waits for the GPU and stalls the training step, so an arena is added to if it can be.
  // That gives no room to a large block, which cannot span two extents.
  if (*size_bytes > capacity_bytes && largest_block_bytes < capacity_bytes / 4) {
    state_->grow(slot, ArenaSizer::growth(capacity_bytes, *size_bytes - capacity_bytes, 0));
  } else {
    shared.extent_count = 0;
    segments.arena.clear();
    state_->grow(slot, *size_bytes);
  }
}

SlotMemory Ring::memory(std::size_t slot) const {
  const std::lock_guard lock(state_->mutex);
  const SlotSegments& segments = state_->slots[slot];
  SlotMemory memory{segments.fixed.bytes(), {}, {segments.fixed.owner}};
  const std::uint64_t used = state_->control.slots[slot].arena_used;
  std::uint64_t offset = 0;
  for (const SharedSegment& segment : segments.arena) {
    if (offset >= used) break;
    const std::size_t size_bytes = std::min(segment.extent.size_bytes, used - offset);
    memory.arena.push_back({offset, segment.bytes().first(size_bytes)});
    memory.owners.push_back(segment.owner);
    offset += segment.extent.size_bytes;
  }
  return memory;
}

ArenaBlock Ring::allocate(std::size_t slot, std::size_t size_bytes) {
  const std::lock_guard lock(state_->mutex);
  SlotControl& shared = state_->control.slots[slot];
  if (size_bytes > shared.largest_block_bytes) shared.largest_block_bytes = size_bytes;
  for (;;) {
    if (const auto offset = shared.try_allocate(size_bytes, shared.extent_count)) {
      const auto [extent, start] = shared.locate(*offset);
      return {*offset, {shared.extents[extent].parent_address + start, size_bytes}};
    }
    state_->grow(slot, ArenaSizer::growth(state_->slots[slot].arena_bytes(), size_bytes, 0));
  }
}

void Ring::open(std::size_t slot, std::size_t run_count, int only_worker) {
  {
    const std::lock_guard lock(state_->mutex);
    state_->slots[slot].has_result = true;
  }
  SlotControl& shared = state_->control.slots[slot];
  shared.request_number = ++state_->requests_opened;
  shared.only_worker = only_worker;
  shared.run_count = static_cast<std::uint32_t>(run_count);
  for (auto& word : shared.active_runs()) {
    word.store(run_word::open_for(only_worker), std::memory_order_release);
  }
  // The first worker wakes the others, so that the caller does not pay for each.
  state_->control.header->work.notify(only_worker < 0 ? 1 : INT_MAX);
}

void Ring::reopen(std::size_t slot, std::span<const std::size_t> runs) {
  const std::lock_guard lock(state_->mutex);
  SlotControl& shared = state_->control.slots[slot];
  const std::uint32_t word =
      shared.abandoned ? run_word::kClosed : run_word::open_for(shared.only_worker);
  for (const std::size_t run : runs) shared.runs.at(run) = word;
  state_->control.header->work.notify();
  announce_change();
}

void Ring::abandon(std::size_t slot) {
  const std::lock_guard lock(state_->mutex);
  state_->withdraw_runs(slot);
}

void Ring::fail(std::size_t slot, std::exception_ptr error) {
  const std::lock_guard lock(state_->mutex);
  if (!state_->slots[slot].error) state_->slots[slot].error = std::move(error);
  state_->withdraw_runs(slot);
}

bool Ring::is_idle(std::size_t slot) const noexcept { return control().slots[slot].is_idle(); }

std::exception_ptr Ring::error(std::size_t slot) const {
  // Failing sets this flag, so the usual answer does not wait for an arena that is growing.
  if (!control().slots[slot].abandoned) return nullptr;
  const std::lock_guard lock(state_->mutex);
  return state_->slots[slot].error;
}

std::uint32_t Ring::changes() const noexcept { return control().header->change.value(); }

void Ring::wait_for_change(std::uint32_t seen,
                           std::optional<std::chrono::nanoseconds> limit) noexcept {
  state_->control.header->change.wait(seen, limit);
}

void Ring::announce_change() noexcept { state_->control.header->change.notify(); }

void Ring::set_active_workers(int count) noexcept {
  RingHeader& header = *state_->control.header;
  if (header.active_workers.exchange(count) == count) return;
  header.activity.notify();
  header.work.notify();
}

void Ring::grow_arenas() noexcept {
  for (std::size_t slot = 0; slot < usable_slots(); ++slot) {
    const std::lock_guard lock(state_->mutex);
    SlotControl& shared = state_->control.slots[slot];
    if (shared.wanted_extents <= shared.extent_count || shared.abandoned) continue;
    try {
      const std::size_t expected_bytes = shared.expected_total_bytes;
      state_->grow(slot,
                   state_->sizer.growth_for_worker(state_->slots[slot].arena_bytes(),
                                                   shared.wanted_bytes.exchange(0), expected_bytes),
                   expected_bytes);
    } catch (...) {
      state_->slots[slot].error = std::current_exception();
      state_->withdraw_runs(slot);
    }
    state_->control.header->room.notify();
  }
}

void Ring::stop_workers() noexcept {
  RingHeader& header = *state_->control.header;
  header.stopping = true;
  for (SharedSignal* signal : {&header.work, &header.activity, &header.room, &header.change}) {
    signal->notify();
  }
}

void Ring::forget_workers() noexcept {
  for (SlotControl& slot : state_->control.slots) {
    for (auto& word : slot.active_runs()) {
      if (run_word::is_claimed(word)) word = run_word::kClosed;
    }
  }
  for (WorkerControl& worker : state_->control.workers) std::construct_at(&worker);
  state_->control.header->stopping = false;
}

RingControl& Ring::control() const noexcept { return state_->control; }

const SharedSpace& Ring::space() const noexcept { return state_->space; }

}  // namespace pinfeed::detail
