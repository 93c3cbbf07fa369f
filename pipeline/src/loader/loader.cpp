#include <pinfeed/detail/loader.hpp>

#include <fmt/core.h>

#include <utility>

#include <pinfeed/log.hpp>

#include <pinfeed/detail/settings.hpp>
#include "batch/fields.hpp"
#include "engine/engine.hpp"

namespace pinfeed::detail {
namespace {

/// What a resume state can hold.
constexpr std::int64_t kLastEpoch = (std::int64_t{1} << 53) - 1;

}  // namespace

Loader::Loader(LoaderOptions options)
    : options_(settle_options(std::move(options))), device_(Device::choose(options_.device)) {}

Loader::~Loader() = default;

LoaderStats Loader::stats() const { return engine_->stats(); }

void Loader::set_stream(Stream stream) noexcept { engine_->set_stream(stream); }

std::vector<int> Loader::worker_pids() const { return engine_->worker_pids(); }

void Loader::check_epoch(std::int64_t epoch) {
  if (epoch < 0 || epoch > kLastEpoch) {
    throw Error(fmt::format("there is no epoch {}. Epochs count from 0.", epoch));
  }
}

std::uint64_t Loader::begin(std::int64_t epoch) {
  check_epoch(epoch);
  refuse_after_peek(epoch);
  const std::int64_t saved = current_epoch();
  const bool has_rest = state_is_loaded_ && is_in_mid_epoch();
  if (state_is_loaded_ && (epoch < saved || (epoch > saved && has_rest))) {
    throw Error(fmt::format(
        "the loaded state is in epoch {0}, so starting epoch {1} would {2} samples.\n  Start your "
        "loop at the loader's current_epoch. To give up the saved position, first call epoch({0}) "
        "and take no batch.",
        saved, epoch, epoch < saved ? "repeat" : "drop"));
  }
  const bool resumes = state_is_loaded_ && epoch == saved;
  begin_pass([&] { begin_epoch(epoch, resumes); });
  if (has_rest) resumed_epoch_ = epoch;
  return pass_;
}

std::uint64_t Loader::begin_pass(const std::function<void()>& start) {
  check_process();
  ++pass_;
  engine_->stop_clock(false);
  resumed_epoch_.reset();
  start();
  state_is_loaded_ = pass_ended_ = pass_has_delivered_ = false;
  return pass_;
}

void Loader::refuse_after_peek(std::int64_t epoch) {
  if (resumed_epoch_ != epoch || !pass_has_delivered_ || pass_ended_) return;
  resumed_epoch_.reset();
  throw Error(fmt::format(
      "epoch {} was resumed from a loaded state and left before its end, so a new pass would not "
      "give its remaining samples once each.\n  Look at batches before you load the state, or load "
      "it again. To give up the saved position, repeat this call.",
      epoch));
}

std::optional<Batch> Loader::next(std::uint64_t pass) {
  check_process();
  if (pass != pass_) {
    throw Error(
        "this epoch is over, since its loader has started another or loaded a state.\n  Use one "
        "loader for each pass that runs at the same time.");
  }
  if (pass_ended_) return std::nullopt;
  std::optional<Batch> batch = next_batch();
  pass_ended_ = !batch;
  pass_has_delivered_ = pass_has_delivered_ || batch;
  if (pass_ended_) engine_->stop_clock(true);
  return batch;
}

void Loader::load_state(std::string_view text) {
  check_process();
  restore(text);
  engine_->cancel();
  ++pass_;
  state_is_loaded_ = true;
  resumed_epoch_.reset();
}

Batch Loader::take() {
  const std::size_t requests = engine_->requests().size();
  try {
    return engine_->take();
  } catch (...) {
    if (engine_->requests().size() < requests) engine_->cancel();
    throw;
  }
}

bool Loader::can_offload(const std::vector<DeviceStage>& stages) const {
  return device_.is_cuda() && !stages.empty() && options_.decode != Decode::cpu;
}

void Loader::count_offloaded(const Batch& batch) {
  engine_->recorder().update([&](LoaderStats& stats) { stats.offloaded_samples += batch.size(); });
}

std::uint64_t Loader::schema_fingerprint() const {
  // Summed, since a stage that runs only on a GPU may change the fields' order.
  std::uint64_t sum = 0;
  for (const Field& field : schema_) {
    if (field.name == kIndexField || field.name == kValidField) continue;
    Rng hash;
    for (const char letter : field.name) hash = hash.fork(static_cast<unsigned char>(letter));
    sum += hash();
  }
  return sum;
}

void Loader::note_seed_of_state(std::uint64_t seed) {
  if (seed == options_.seed) return;
  log(LogLevel::info,
      fmt::format("resuming with the state's seed, {}, in place of {}", seed, options_.seed));
  options_.seed = seed;
}

void Loader::check_process() const {
  if (owner_.is_current()) return;
  throw Error(
      "this loader was made in another process, and its workers stayed there.\n  Make the loader "
      "after the fork.");
}

}  // namespace pinfeed::detail
