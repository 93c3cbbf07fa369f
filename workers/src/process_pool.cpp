#include "process_pool.hpp"

#include <fmt/core.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>

#include <pinfeed/log.hpp>

#include "ring_control.hpp"

namespace pinfeed::detail {
namespace {

constexpr DeathTally kLimitPerItem{2, 8};
constexpr DeathTally kLimitWithoutProgress{3, 50};

bool reaches(const DeathTally& tally, const DeathTally& limit) {
  return tally.crashes >= limit.crashes || tally.kills >= limit.kills;
}

Descriptor make_doorbell() {
  Descriptor doorbell([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); });
  if (!doorbell) throw_cannot("create an eventfd for the workers", errno);
  return doorbell;
}

}  // namespace

ProcessPool::ProcessPool(std::shared_ptr<Ring> ring, PoolOptions options)
    : WorkerPool(std::move(ring), std::move(options)),
      pids_(ring_->control().workers.size()),
      doorbell_(make_doorbell()),
      idle_deaths_(pids_.size()),
      item_deaths_(ring_->slot_count()) {}

bool ProcessPool::note_death(int worker, const WorkerDeath& death) {
  WorkerControl& words = ring_->control().workers[static_cast<std::size_t>(worker)];
  if (words.failed) {  // check() reports that
    pids_[static_cast<std::size_t>(worker)] = kGone;
    return false;
  }
  const auto claim = find_claim(worker);
  const bool on_item = claim && words.item >= 0;
  const std::string event =
      fmt::format("{} {} {}", name_worker(worker), death.summary(),
                  claim ? "while loading " + describe_work(worker, claim->slot)
                        : std::string(words.started ? "while idle" : "while starting"));
  pids_[static_cast<std::size_t>(worker)] = kStarting;

  DeathTally& tally = on_item ? tally_of(claim->slot, words.item) : idle_tally(worker);
  // A worker that was up and is killed from outside is no sign of a restart loop.
  if (!on_item && words.started) tally.kills = 0;
  tally.add(death);
  if (!reaches(tally, on_item ? kLimitPerItem : kLimitWithoutProgress)) {
    log(LogLevel::warning, event + ". It has been replaced, and its work is done again.");
  } else if (on_item) {
    ring_->fail(claim->slot, std::make_exception_ptr(verdict(event, death, tally, "")));
  } else {
    throw verdict(event, death, tally, " with no progress in between");
  }

  ++restarts_;
  words.started = false;
  words.item = -1;
  if (claim) ring_->reopen(claim->slot, {&claim->run, 1});
  // It may have died after its last run or a wake-up, before passing that on.
  ring_->announce_change();
  ring_->control().header->work.notify();
  return true;
}

WorkerError ProcessPool::verdict(const std::string& event, const WorkerDeath& death,
                                 const DeathTally& tally, const char* circumstance) const {
  return WorkerError{
      fmt::format("{}, {}{}.\n{}  To debug it in this process, rerun with num_workers=0.", event,
                  tally.total() == 2 ? "twice" : fmt::format("{} times", tally.total()),
                  circumstance, death.explanation(oom_kills_at_start_))};
}

std::optional<ProcessPool::Claim> ProcessPool::find_claim(int worker) const {
  for (std::size_t slot = 0; slot < ring_->slot_count(); ++slot) {
    const auto runs = ring_->control().slots[slot].active_runs();
    const auto found = std::find(runs.begin(), runs.end(), run_word::claimed_by(worker));
    if (found != runs.end()) return Claim{slot, static_cast<std::size_t>(found - runs.begin())};
  }
  return std::nullopt;
}

DeathTally& ProcessPool::tally_of(std::size_t slot, std::int64_t item) {
  const std::uint64_t request_number = ring_->control().slots[slot].request_number;
  if (item_deaths_[slot].request_number != request_number)
    item_deaths_[slot] = {request_number, {}};
  return item_deaths_[slot].by_item[item];
}

DeathTally& ProcessPool::idle_tally(int worker) {
  const auto id = static_cast<std::size_t>(worker);
  auto& [runs_then, tally] = idle_deaths_[id];
  const std::uint64_t runs_now = ring_->control().workers[id].finished_runs;
  if (std::exchange(runs_then, runs_now) != runs_now) tally = {};
  return tally;
}

}  // namespace pinfeed::detail
