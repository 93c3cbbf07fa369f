#include <fmt/core.h>

#include <pinfeed/detail/text.hpp>

#include "doctor/findings.hpp"

namespace pinfeed::cli {
namespace {

using detail::format_bytes;

/// A loader holds a few dozen descriptors at most, and is tested under this limit.
constexpr std::size_t kEnoughDescriptors = 256;

std::size_t need_of_node(const Facts& facts, const RingNeed& need) {
  return need.bytes() * static_cast<std::size_t>(facts.ranks_on_node);
}

Finding shm_finding(const Facts& facts, const RingNeed& need) {
  const detail::ShmStatus& shm = facts.shm;
  std::string fact =
      fmt::format("{} of {} is free.", format_bytes(shm.free_bytes), format_bytes(shm.total_bytes));
  if (shm.unlimited) fact = "It has no size limit.";
  if (!shm.problem.empty()) fact = "It " + shm.problem + ".";
  fact += fmt::format(" A loader needs {} ({} batch{} of {})", format_bytes(need.bytes()),
                      need.batches, need.batches == 1 ? "" : "es", format_bytes(need.batch_bytes));
  if (facts.ranks_on_node > 1) fact += fmt::format(", on each of {} ranks", facts.ranks_on_node);
  fact += ".";

  if (shm.problem.empty() && (shm.unlimited || shm.free_bytes >= need_of_node(facts, need))) {
    return {"/dev/shm", false, fact, "Nothing to do."};
  }
  return {"/dev/shm", true, fact,
          "pinfeed goes on at full speed on a memfd, unless shm is strict. To make room:\n" +
              detail::shm_size_advice(shm, need.bytes())};
}

Finding cpu_finding(const Facts& facts) {
  const detail::CpuLimits& cpus = facts.cpus;
  const int usable = cpus.usable();
  std::string fact = fmt::format(
      "{} core{} can be used: affinity allows {}, and {}.", usable, usable == 1 ? "" : "s",
      cpus.affinity,
      cpus.quota ? fmt::format("the cgroup's quota {:.3g}", *cpus.quota) : "there is no quota");
  if (facts.ranks_on_node > 1) fact += fmt::format(" {} ranks run here.", facts.ranks_on_node);
  // One for the training loop and one for a worker.
  if (usable >= 2) {
    return {"CPU", false, fact, "Leave num_workers at auto, which follows this."};
  }
  return {"CPU", true, fact,
          usable < cpus.affinity
              ? "Raise the quota to 2 or more (docker run --cpus, Kubernetes resources.limits.cpu)."
              : "Give it 2 or more (taskset, docker run --cpuset-cpus, sbatch --cpus-per-task)."};
}

Finding memory_finding(const Facts& facts, const RingNeed& need) {
  const auto describe = [](const detail::MemoryLimit& memory, const char* whose) {
    return fmt::format("{} of {} {} is free.", format_bytes(memory.free_bytes), whose,
                       format_bytes(memory.limit_bytes));
  };
  Finding finding{"memory", false, "", "Nothing to do."};
  const auto warn = [&](const std::string& fact, const char* remedy) {
    finding = {"memory", true, finding.fact + " " + fact,
               std::string(remedy) + ", or lower prefetch_batches or batch_size."};
  };
  const char* const raise_limit =
      "Raise the limit (docker run --memory, Kubernetes resources.limits.memory, sbatch --mem)";
  const auto& machine = facts.machine_memory;
  const auto& cgroup = facts.cgroup_memory;
  finding.fact = (machine ? describe(*machine, "the machine's") : "The machine's is unknown.") +
                 " " + (cgroup ? describe(*cgroup, "the cgroup's") : "No cgroup limits it.");

  const std::size_t needed_bytes = need_of_node(facts, need);
  const std::string too_little = fmt::format("{} does not fit.", format_bytes(needed_bytes));
  if (cgroup && cgroup->free_bytes < needed_bytes) {
    warn(too_little, raise_limit);
  } else if (machine && machine->free_bytes < needed_bytes) {
    warn(too_little, "Free some");
  }
  if (facts.oom_kills > 0) {
    warn(fmt::format("The OOM killer has ended {} of this cgroup's processes.", facts.oom_kills),
         cgroup ? raise_limit : "Free some");
  }
  return finding;
}

Finding descriptor_finding(const Facts& facts) {
  const std::string fact = fmt::format("A process may open {} files.", facts.descriptor_limit);
  if (facts.descriptor_limit >= kEnoughDescriptors) {
    return {"descriptors", false, fact, "Nothing to do."};
  }
  return {"descriptors", true, fact,
          facts.descriptor_hard_limit >= kEnoughDescriptors
              ? fmt::format("Raise that with: ulimit -n {}", facts.descriptor_hard_limit)
              : "Raise the hard limit (docker run --ulimit nofile=4096, systemd's LimitNOFILE)."};
}

}  // namespace

std::vector<Finding> host_findings(const Facts& facts, const RingNeed& need) {
  return {shm_finding(facts, need), cpu_finding(facts), memory_finding(facts, need),
          descriptor_finding(facts)};
}

}  // namespace pinfeed::cli
