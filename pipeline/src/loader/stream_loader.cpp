#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <pinfeed/detail/loader.hpp>

#include "batch/fields.hpp"
#include "engine/engine.hpp"
#include "loader/resume_state.hpp"
#include "rows/stream_job.hpp"

namespace pinfeed::detail {
namespace {

LoaderOptions options_for_stream(LoaderOptions options) {
  if (options.shuffle || options.sampler) {
    throw Error(
        "a stream has no indices, so shuffle and sampler do not apply.\n  Shuffle in its reader, "
        "with StreamPart::rng.");
  }
  if (options.on_error == OnError::skip) {
    throw Error(
        "a stream has no sample to put in a skipped one's place.\n  Pass over bad samples in its "
        "reader, and leave on_error at raise.");
  }
  if (options.cache_bytes > 0) {
    throw Error(
        "a stream does not say which files it reads, so it has no memory cache.\n  Leave "
        "cache_bytes at 0.");
  }
  // A stream's order depends on the number of its parts, so that must not follow the machine.
  options.num_workers = options.num_workers.value_or(1);
  return options;
}

/// Takes batches from this rank's parts in turn, until each has ended.
class StreamLoader final : public Loader {
 public:
  StreamLoader(StreamDataset stream, const LoaderOptions& given)
      : Loader(options_for_stream(given)), workers_(options_.num_workers.value_or(0)) {
    if (!stream.open) throw Error("the stream has no open function. Set it.");
    std::vector<DeviceStage> stages = stream.device_stages;
    schema_ = batch_schema(stream.schema, stages, device_, false);
    place_ = {.fingerprint = schema_fingerprint(),
              .seed = options_.seed,
              .rank = static_cast<std::uint64_t>(options_.rank.value_or(0)),
              .world_size = static_cast<std::uint64_t>(options_.world_size.value_or(1))};
    stream.offload = stream.offload && can_offload(stages);
    job_ = std::make_shared<StreamJob>(std::move(stream), options_.batch_size, workers_);
    const RingShape shape{std::max(options_.prefetch_batches, own_part_count() + 1),
                          job_->layout().fixed_bytes(), job_->layout().has_variable_fields()};
    engine_ = std::make_unique<Engine>(options_, shape, job_, std::move(stages));
  }

  std::int64_t current_epoch() const noexcept override { return place_.epoch; }
  std::string state() const override { return to_json(place_); }

  std::size_t batch_count() override {
    throw Error("a stream's length is not known, so its loader has no size().");
  }

 private:
  std::size_t own_part_count() const { return static_cast<std::size_t>(std::max(1, workers_)); }

  bool is_in_mid_epoch() const override { return !place_.parts.empty(); }

  void begin_epoch(std::int64_t epoch, bool resumes) override {
    if (!resumes) place_.parts.clear();
    if (place_.parts.empty()) {
      place_.parts.resize(own_part_count());
      place_.turn = 0;
    }
    place_.epoch = epoch;
    rewind();
    request_ahead();
  }

  std::optional<Batch> next_batch() override {
    while (has_parts_left()) {
      if (engine_->requests().empty()) {
        rewind();
        request_one();
        request_ahead();
      }
      const auto request = std::static_pointer_cast<StreamRequest>(engine_->requests().front());
      Batch batch = take();
      const std::size_t own = request->place().part - place_.rank * place_.parts.size();
      StreamState::Part& part = place_.parts[own];
      // Asked for before its part's end was known.
      if (part.ended) continue;

      if (job_->stream().offload) count_offloaded(batch);
      const bool is_short = batch.size() < options_.batch_size;
      part = {part.samples + batch.size(), is_short, request->saved_after()};
      place_.turn = (own + 1) % place_.parts.size();
      if (has_parts_left()) {
        request_ahead();
      } else {
        note_epoch_end();
      }
      if (batch.size() > 0 && !(is_short && options_.drop_last)) return batch;
    }
    if (!place_.parts.empty()) note_epoch_end();
    return std::nullopt;
  }

  void restore(std::string_view text) override {
    StreamState state = parse_stream_state(text);
    if (state.fingerprint != place_.fingerprint) {
      throw Error("this resume state is from another data set: the streams' fields differ.");
    }
    const bool has_begun = std::any_of(state.parts.begin(), state.parts.end(),
                                       [](const auto& part) { return part.samples > 0; });
    if (!has_begun) {
      state = {state.fingerprint, state.seed, state.epoch, place_.rank, place_.world_size};
    } else if (state.rank != place_.rank || state.world_size != place_.world_size) {
      throw Error(fmt::format(
          "this resume state is from rank {} of {}, and the loader is rank {} of {}.\n  In "
          "mid-epoch a stream needs each rank's own state, and the same world size.",
          state.rank, state.world_size, place_.rank, place_.world_size));
    }
    note_seed_of_state(state.seed);
    place_ = std::move(state);
  }

  bool has_parts_left() const {
    return std::any_of(place_.parts.begin(), place_.parts.end(),
                       [](const auto& part) { return !part.ended; });
  }

  void note_epoch_end() {
    engine_->cancel();
    ++place_.epoch;
    place_.parts.clear();
    place_.turn = 0;
  }

  void rewind() {
    engine_->cancel();
    requested_turn_ = place_.turn;
    requested_samples_.clear();
    for (const StreamState::Part& part : place_.parts) requested_samples_.push_back(part.samples);
  }

  void request_ahead() {
    while (engine_->wants_request() && has_parts_left()) request_one();
  }

  void request_one() {
    const std::size_t count = place_.parts.size();
    while (place_.parts[requested_turn_].ended) requested_turn_ = (requested_turn_ + 1) % count;
    const std::size_t own = std::exchange(requested_turn_, (requested_turn_ + 1) % count);
    const StreamState::Part& part = place_.parts[own];
    StreamRequest::Place place{place_.seed,
                               place_.epoch,
                               place_.rank * count + own,
                               place_.world_size * count,
                               requested_samples_[own],
                               part.saved,
                               part.samples};
    requested_samples_[own] += options_.batch_size;
    const int worker = workers_ == 0 ? -1 : static_cast<int>(own) % workers_;
    engine_->submit(std::make_shared<StreamRequest>(job_, std::move(place), worker));
  }

  int workers_;
  std::shared_ptr<StreamJob> job_;
  /// What state() stores.
  StreamState place_;
  std::size_t requested_turn_ = 0;
  std::vector<std::uint64_t> requested_samples_;
};

}  // namespace

std::shared_ptr<Loader> make_stream_loader(StreamDataset stream, const LoaderOptions& options) {
  return make_process_owned<StreamLoader>(std::move(stream), options);
}

}  // namespace pinfeed::detail
