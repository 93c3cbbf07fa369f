#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <pinfeed/detail/block_shuffle.hpp>
#include <pinfeed/detail/loader.hpp>
#include <pinfeed/detail/loader_memory.hpp>
#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/shared_run.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/log.hpp>
#include <pinfeed/sampler.hpp>

#include <pinfeed/detail/settings.hpp>
#include "batch/fields.hpp"
#include "engine/engine.hpp"
#include "loader/cursor.hpp"
#include "loader/order_advice.hpp"
#include "loader/read_ahead.hpp"
#include "loader/resume_state.hpp"
#include "loader/shard.hpp"
#include "loader/worker_throttle.hpp"
#include "rows/indexed_request.hpp"

namespace pinfeed::detail {
namespace {

constexpr std::size_t kMostLoggedSkips = 10;

/// Batches too small to give every worker a row get more slots, which then cost next to nothing.
std::size_t slots_for_rows(const LoaderOptions& options) {
  const auto workers = static_cast<std::size_t>(options.num_workers.value_or(0));
  if (options.prefetch_batches == 1) return 1;
  return std::max(options.prefetch_batches,
                  (workers + options.batch_size - 1) / options.batch_size + 1);
}

/// For batches that wait for kernels, unless the user has chosen the depth or may lack the room.
std::size_t deepest_prefetch(const LoaderOptions& options, std::span<const DeviceStage> stages) {
  if (options.prefetch_batches != LoaderOptions().prefetch_batches || options.prefetch_bytes == 0 ||
      options.shm == Shm::strict || options.num_workers == 0) {
    return 0;
  }
  return can_share_a_launch(stages) ? deepest_default_prefetch(options.batch_size)
                                    : kDeepestUnsharedPrefetch;
}

class IndexedLoader final : public SeekableLoader {
 public:
  IndexedLoader(AnyDataset dataset, const LoaderOptions& given)
      : SeekableLoader(given),
        shard_(Shard::of(options_)),
        sampler_(choose_sampler(options_)),
        throttle_(options_.num_workers.value_or(0)),
        steers_(given.num_workers.is_automatic()),
        memory_(options_, device_, given.cache_bytes > 0 ? dataset.fingerprint() : 0) {
    dataset.prepare({.device = device_,
                     .decode = options_.decode,
                     .batch_size = options_.batch_size,
                     .memory = &memory_});
    if (dataset.size() == 0)
      throw Error("the data set is empty. A loader needs at least 1 sample.");
    sampler_ = with_chosen_lanes(sampler_, dataset.size(), shard_.world_size);
    const Schema written = dataset.schema();
    std::vector<DeviceStage> stages = dataset.device_stages();
    schema_ = batch_schema(written, stages, device_, options_.on_error == OnError::skip);

    const std::uint64_t fingerprint = dataset.fingerprint();
    place_ = {.samples = dataset.size(),
              .fingerprint = fingerprint != 0 ? fingerprint : schema_fingerprint(),
              .sampler = printable(sampler_->name()),
              .seed = options_.seed};

    offloads_ = can_offload(stages);
    throttle_ = WorkerThrottle(options_.num_workers.value_or(0), offloads_);
    if (!stages.empty()) memory_.forget_pinned_files();
    advise_on_order(*sampler_, dataset, shard_.world_size);
    read_ahead_.emplace(dataset, shard_, sampler_->block_layout(),
                        slots_for_rows(options_) + options_.prefetch_batches,
                        [this](const EpochOrder& order) { return order_after(order); });
    job_ = std::make_shared<IndexedJob>(
        std::move(dataset), SlotLayout(written, options_.batch_size, memory_.has_pinned_files()),
        stages, options_, read_ahead_->table());
    // An order that does not fit the data set shows now, and not at the first batch.
    if (sampler_->is_stateless() && Cursor{first_order()}.ends_for_all(shard_))
      warn_of_no_batches();
    RingShape shape{slots_for_rows(options_), job_->layout().fixed_bytes(),
                    job_->layout().has_variable_fields()};
    if (offloads_ && !read_ahead_->is_remote()) shape.deepest = deepest_prefetch(options_, stages);
    engine_ = std::make_unique<Engine>(options_, shape, job_, std::move(stages));
    memory_.start();
  }

  std::int64_t current_epoch() const noexcept override { return place_.epoch; }

  std::string state() const override {
    IndexedState state = place_;
    if (!is_in_an_epoch()) state.sampler_state = sampler_->save();
    return text_of(state);
  }

  LoaderStats stats() const override {
    LoaderStats stats = engine_->stats();
    read_ahead_->add_to(stats);
    memory_.add_to(stats);
    return stats;
  }

  std::size_t batch_count() override {
    return Cursor{delivered_.order ? delivered_.order : first_order()}.advance(shard_, SIZE_MAX);
  }

  std::uint64_t begin_order(std::vector<std::size_t> indices, std::int64_t key,
                            std::size_t first_batch) override {
    check_epoch(key);
    const std::size_t size = shard_.global_batch_size();
    const std::size_t first = first_batch * size;
    return begin_pass([&] {
      start_at({std::make_shared<EpochOrder>(std::move(indices), first, place_.samples, place_.seed,
                                             key, size),
                first});
    });
  }

  std::string state_at(std::int64_t epoch, std::size_t batches) override {
    check_epoch(epoch);
    if (!sampler_->is_stateless()) {
      throw Error("a sampler with a state of its own cannot go to another place. Load a state().");
    }
    IndexedState state = place_;
    state.sampler_state = sampler_->save();
    const std::size_t size = shard_.global_batch_size();
    state.epoch = epoch;
    state.position = state.global_batch_size = 0;
    if (batches == 0) return text_of(state);
    Cursor place{make_order(epoch, size)};
    place.advance(shard_, batches);
    if (place.ends_for_all(shard_)) {
      ++state.epoch;
    } else {
      state.position = place.position;
      state.global_batch_size = size;
    }
    return text_of(state);
  }

 private:
  bool is_in_mid_epoch() const override { return place_.position > 0; }

  void begin_epoch(std::int64_t epoch, bool resumes) override {
    epoch_increment_ = delivered_.order && delivered_.order->epoch() == epoch ? 0 : 1;
    std::shared_ptr<const EpochOrder> order = std::exchange(upcoming_, nullptr);
    const std::size_t position = resumes ? place_.position : 0;
    const std::size_t global_batch_size =
        position > 0 ? place_.global_batch_size : shard_.global_batch_size();
    if (!order || order->epoch() != epoch || order->global_batch_size() != global_batch_size) {
      order = make_order(epoch, global_batch_size);
    }
    if (position > order->size()) {
      throw Error(fmt::format(
          "the resume state is at position {}, but the sampler's order has only {} samples.\n  "
          "Resume with the sampler that the state was saved with.",
          position, order->size()));
    }
    // What the loader drops at the end of each stretch must not grow with the new sizes.
    const std::size_t unit = shard_.drop_last                ? shard_.global_batch_size()
                             : shard_.uneven == Uneven::drop ? shard_.world_size
                                                             : 1;
    if (position > 0 && order->has_stretches() && global_batch_size != shard_.global_batch_size() &&
        global_batch_size % unit != 0) {
      throw Error(fmt::format(
          "this epoch's samples are grouped in batches of {} over all ranks, so batches of {} "
          "would drop some from every group.\n  Finish the epoch with the sizes that it began "
          "with, or with {} off and {}.",
          global_batch_size, shard_.global_batch_size(), option("drop_last"),
          option("uneven", "pad")));
    }
    start_at({order, position});
  }

  void start_at(Cursor start) {
    delivered_ = std::move(start);
    ++epochs_begun_;
    note_place();
    const auto& ahead = engine_->requests();
    if (ahead.empty() || !is_next(static_cast<const IndexedRequest&>(*ahead.front()))) rewind();
    request_ahead();
  }

  std::optional<Batch> next_batch() override {
    if (delivered_.rows(shard_) == 0) {
      if (place_.epoch == delivered_.order->epoch()) note_epoch_end();
      return std::nullopt;
    }
    if (engine_->requests().empty()) {
      requested_ = delivered_;
      request_one();
      request_ahead();
    }
    const auto request = std::static_pointer_cast<IndexedRequest>(engine_->requests().front());
    Batch batch = take();
    read_ahead_->deliver(request->range().rows, request->read_ns());
    mark_padding(batch, request->padding_rows());
    delivered_.advance(shard_);
    note_place();
    if (delivered_.ends_for_all(shard_)) note_epoch_end();
    if (offloads_) count_offloaded(batch);
    report(*request);
    memory_.report();
    steer();
    request_ahead();
    return batch;
  }

  void restore(std::string_view text) override {
    IndexedState state = parse_indexed_state(text);
    const auto refuse = [](const std::string& reason) {
      throw Error("this resume state is from " + reason +
                  ".\n  Resume with the same data and order, or start without the state.");
    };
    if (state.samples != place_.samples) {
      refuse(fmt::format("another data set: that had {} samples, and this has {}", state.samples,
                         place_.samples));
    }
    if (state.fingerprint != place_.fingerprint) {
      refuse(
          "another data set: both have as many samples, but their files, labels or fields differ");
    }
    if (const auto& [reads, saved] = state.content; saved != 0) {
      const std::uint64_t found = job_->dataset().content_fingerprint(reads);
      if (found != 0 && found != saved) {
        refuse("another data set: both have the same names and sizes, but their contents differ");
      }
    }
    const auto sampler =
        options_.sampler ? with_saved_lanes(options_.sampler, state.sampler) : sampler_;
    if (state.sampler != printable(sampler->name())) {
      refuse(fmt::format(R"(another order: that was "{}", and this is "{}")",
                         printable(state.sampler), place_.sampler));
    }
    restore_sampler(state.sampler_state);
    sampler_ = sampler;
    read_ahead_->set_layout(sampler_->block_layout());
    note_seed_of_state(state.seed);
    place_ = std::move(state);
    upcoming_ = nullptr;
    delivered_ = {};
  }

  std::string text_of(IndexedState state) const {
    if (state.content.fingerprint == 0) state.content = content();
    return to_json(state);
  }

  /// Read once, for the first state. Data that cannot be read must not keep a job from saving.
  Content content() const {
    constexpr std::size_t kLocalReads = 256;
    constexpr std::size_t kRemoteReads = 4;
    if (!content_) {
      content_ = Content{.reads = job_->dataset().is_remote() ? kRemoteReads : kLocalReads};
      try {
        content_->fingerprint = job_->dataset().content_fingerprint(content_->reads);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the batch that needs it tells
      }
    }
    return *content_;
  }

  /// A sampler need not save the same text again, but one that has not changed was not restored.
  void restore_sampler(const std::string& saved) {
    const std::string before = sampler_->save();
    sampler_->restore(saved);
    if (saved.empty() || saved == before || sampler_->save() != before) return;
    throw Error(
        "the sampler did not go back to the place that its save() gave.\n  Give it: void "
        "restore(std::string_view) override");
  }

  void rewind() {
    engine_->cancel();
    requested_ = delivered_;
  }

  bool is_next(const IndexedRequest& request) const {
    return request.order() == delivered_.order &&
           request.range().first_position == delivered_.next(shard_).begin + shard_.rank;
  }

  void request_ahead() {
    while (engine_->wants_request()) {
      if (requested_.rows(shard_) == 0 && !cross_into_next_epoch()) return;
      request_one();
    }
  }

  bool cross_into_next_epoch() {
    auto order = order_after(*requested_.order);
    if (!order) return false;
    requested_ = {std::move(order), 0};
    return requested_.rows(shard_) > 0;
  }

  /// Null if it is not to be worked on yet.
  std::shared_ptr<const EpochOrder> order_after(const EpochOrder& order) {
    // The start of an epoch costs many remote bytes, so wait for a sign that there are more epochs.
    const bool may_be_wasted = read_ahead_->is_remote() && epochs_begun_ < 2;
    if (&order != delivered_.order.get() || order.is_given() || !sampler_->is_stateless() ||
        may_be_wasted) {
      return nullptr;
    }
    try {
      if (!upcoming_)
        upcoming_ = make_order(order.epoch() + epoch_increment_, shard_.global_batch_size());
    } catch (const std::exception&) {
      return nullptr;  // it is thrown again if that epoch is started
    }
    return upcoming_;
  }

  void request_one() {
    const auto [begin, end] = requested_.next(shard_);
    const RowRange range{
        begin + shard_.rank,
        shard_.world_size,
        end,
        requested_.rows(shard_),
        steers_ ? throttle_.active_workers() : options_.num_workers.value_or(0),
        offloads_,
        read_ahead_->request(job_->dataset(), requested_, engine_->requests().size())};
    engine_->submit(std::make_shared<IndexedRequest>(job_, requested_.order, range));
    requested_.advance(shard_);
  }

  std::shared_ptr<const EpochOrder> make_order(std::int64_t epoch, std::size_t global_batch_size) {
    return std::make_shared<EpochOrder>(*sampler_, place_.samples, place_.seed, epoch,
                                        global_batch_size);
  }

  bool is_in_an_epoch() const {
    return place_.position > 0 || (delivered_.order && delivered_.order->epoch() == place_.epoch);
  }

  /// For when no epoch has begun. It leaves the sampler as it was.
  std::shared_ptr<const EpochOrder> first_order() {
    if (upcoming_) return upcoming_;
    auto order = make_order(
        place_.epoch, place_.position > 0 ? place_.global_batch_size : shard_.global_batch_size());
    if (sampler_->is_stateless()) {
      upcoming_ = order;
    } else {
      sampler_->restore(order->sampler_state());
    }
    return order;
  }

  void note_place() {
    place_.epoch = delivered_.order->epoch();
    place_.position = delivered_.position;
    place_.global_batch_size = place_.position > 0 ? delivered_.order->global_batch_size() : 0;
    place_.sampler_state = delivered_.order->sampler_state();
  }

  void note_epoch_end() {
    place_.epoch = delivered_.order->epoch() + 1;
    place_.position = 0;
    place_.global_batch_size = 0;
  }

  void report(const IndexedRequest& request) {
    for (const std::string& reason : request.skip_reasons()) {
      if (++skips_ > kMostLoggedSkips) return;
      log(LogLevel::warning, "skipped " + reason +
                                 (skips_ < kMostLoggedSkips
                                      ? ""
                                      : "\n  Further skips are only counted, in stats(). To list "
                                        "every unreadable file, run pinfeed check."));
    }
  }

  void steer() {
    const bool shares_out = offloads_ && memory_.spare_share();
    if (!steers_ && !shares_out) return;
    throttle_.observe(engine_->stats());
    if (steers_) engine_->set_active_workers(throttle_.active_workers());
    if (shares_out) memory_.spare_share()->set(throttle_.spare_share());
  }

  void warn_of_no_batches() const {
    log(LogLevel::warning,
        fmt::format("an epoch has no batches: {} samples on {} ranks are all dropped. Lower "
                    "{}, turn {} off, or use {}.",
                    upcoming_->size(), shard_.world_size, option("batch_size"), option("drop_last"),
                    option("uneven", "pad")));
  }

  Shard shard_;
  std::shared_ptr<Sampler> sampler_;
  std::shared_ptr<IndexedJob> job_;
  std::optional<ReadAhead> read_ahead_;
  WorkerThrottle throttle_;
  bool steers_;
  LoaderMemory memory_;
  bool offloads_ = false;

  /// What state() stores.
  IndexedState place_;
  mutable std::optional<Content> content_;
  Cursor delivered_;
  Cursor requested_;
  /// The order of the epoch that is expected next, if it has been made.
  std::shared_ptr<const EpochOrder> upcoming_;
  /// Zero for a loop, as in validation, that starts the same epoch again and again.
  std::int64_t epoch_increment_ = 1;
  std::size_t epochs_begun_ = 0;
  std::size_t skips_ = 0;
};

}  // namespace

std::vector<std::size_t> order_of(Sampler& sampler, std::size_t dataset_size,
                                  std::size_t batch_size, std::uint64_t seed, std::int64_t epoch) {
  const EpochOrder order(sampler, dataset_size, seed, epoch, batch_size);
  std::vector<std::int64_t> indices(order.size());
  order.look_up(0, 1, indices);
  return {indices.begin(), indices.end()};
}

std::vector<std::vector<std::int64_t>> batches_of(const LoaderOptions& options,
                                                  std::size_t dataset_size, std::int64_t epoch) {
  const Shard shard = Shard::of(options);
  Cursor place{std::make_shared<EpochOrder>(*options.sampler, dataset_size, options.seed, epoch,
                                            shard.global_batch_size())};
  std::vector<std::vector<std::int64_t>> batches;
  for (; place.rows(shard) > 0; place.advance(shard)) batches.push_back(place.indices(shard));
  return batches;
}

std::shared_ptr<SeekableLoader> make_indexed_loader(AnyDataset dataset,
                                                    const LoaderOptions& options) {
  return make_process_owned<IndexedLoader>(std::move(dataset), options);
}

}  // namespace pinfeed::detail
