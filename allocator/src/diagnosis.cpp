#include "diagnosis.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/text.hpp>

namespace pinfeed {

std::string_view to_string(Diagnosis diagnosis) noexcept {
  switch (diagnosis) {
    case Diagnosis::too_large:
      return "too large";
    case Diagnosis::live_blocks:
      return "live blocks";
    case Diagnosis::fragmentation:
      return "fragmentation";
    case Diagnosis::memory_cap:
      return "memory cap";
    case Diagnosis::other_processes:
      return "other processes";
  }
  return "unknown";
}

namespace detail {
namespace {

constexpr std::size_t kLinesListed = 5;

std::size_t less_by(std::size_t amount, std::size_t taken) {
  return amount - std::min(amount, taken);
}

std::size_t outside_bytes(const OutOfMemoryReport& report) {
  return less_by(report.total_bytes, report.free_bytes + report.reserved_bytes);
}

/// What is held outside the allocator, and could be given up. Our own context cannot.
std::size_t rival_bytes(const OutOfMemoryReport& report) {
  const std::size_t context = std::min(std::size_t{1} << 30, report.total_bytes / 16);
  std::size_t listed = 0;
  bool sees_us = false;
  for (const GpuProcess& process : report.processes) {
    sees_us = sees_us || process.pid == getpid();
    listed += process.pid == getpid() ? 0 : process.bytes;
  }
  // In a container the pids may be the host's, and then one of those listed is ours.
  return std::max(sees_us ? listed : 0, less_by(outside_bytes(report), context));
}

std::size_t held_bytes(const OutOfMemoryReport& report) {
  return report.stats.active_bytes.all.current + report.graph_pool_bytes;
}

/// The driver has plenty of room within the limit by its own account, and still said no.
bool was_refused(const OutOfMemoryReport& report, std::size_t footprint_bytes) {
  // A nearly full card keeps a little back for its own tables.
  constexpr std::size_t kDriversMargin = std::size_t{64} << 20;
  return footprint_bytes + kDriversMargin <= report.free_bytes &&
         report.reserved_bytes + footprint_bytes <= report.limit_bytes;
}

std::string tag_label(const TagUsage& usage) {
  return usage.tag.empty() ? "(no tag)" : '"' + printable(usage.tag.substr(0, 80)) + '"';
}

bool grows(const TagUsage& usage) { return usage.growth_bytes_per_step > 0; }

std::string list_tags(const OutOfMemoryReport& report) {
  std::string text;
  std::size_t listed = 0;
  for (const TagUsage& usage : report.tags) {
    ++listed;
    if (listed > kLinesListed && (!grows(usage) || listed > 4 * kLinesListed)) continue;
    text += fmt::format("\n    {:>10} in {} {}: {}", format_bytes(usage.bytes), usage.blocks,
                        usage.blocks == 1 ? "block" : "blocks", tag_label(usage));
    if (grows(usage))
      text += fmt::format(", growing by {} every step", format_bytes(usage.growth_bytes_per_step));
  }
  if (report.graph_pool_bytes > 0) {
    text +=
        fmt::format("\n    {:>10} kept for captured graphs", format_bytes(report.graph_pool_bytes));
  }
  return text;
}

std::string list_processes(const OutOfMemoryReport& report) {
  std::string text;
  for (const GpuProcess& process :
       std::span(report.processes).first(std::min(kLinesListed, report.processes.size()))) {
    const std::string name = process.pid == getpid() ? "this process" : printable(process.name);
    text +=
        fmt::format("\n    {:>10} pid {}{}", process.bytes == 0 ? "?" : format_bytes(process.bytes),
                    process.pid, name.empty() ? "" : " (" + name + ")");
  }
  return text;
}

std::string live_remedy(const OutOfMemoryReport& report) {
  const auto growing = std::ranges::find_if(report.tags, grows);
  if (growing != report.tags.end()) {
    return fmt::format(
        "{} grows with every step, as when losses or batches are kept. Release them, or copy what "
        "you need to the host.",
        tag_label(*growing));
  }
  const bool untagged = !report.tags.empty() && report.tags.front().tag.empty();
  return fmt::format(
      "Lower the batch size, or free blocks that are no longer needed.{}",
      untagged ? spelled({.cpp = " A pinfeed::MemoryTag names them here.", .python = ""}) : "");
}

std::string explain_fragmentation(const OutOfMemoryReport& report, bool expandable) {
  const std::string idle = format_bytes(less_by(report.reserved_bytes, held_bytes(report)));
  if (expandable) {
    return fmt::format(
        "{} is idle, but shares its pages with live blocks or waits for a graph capture.\n"
        "  Allocate long-lived blocks before short-lived ones, and use fewer streams.",
        idle);
  }
  return fmt::format(
      "{} is idle, but lies between live blocks in cudaMalloc segments.\n"
      "  Set PINFEED_ALLOC_CONF=expandable_segments:True where the GPU has virtual memory, or {}.",
      idle,
      report.stats.max_split_size == 0 ? "max_split_size_mb:32" : "a lower max_split_size_mb");
}

std::string explain_outsiders(const OutOfMemoryReport& report, std::size_t footprint_bytes) {
  if (was_refused(report, footprint_bytes)) {
    return fmt::format(
        "the driver refused memory that it calls free. Another process may have held it for a "
        "moment, or this one has run out of addresses.{}\n"
        "  Try again, and lift any limit on virtual memory (ulimit -v).",
        list_processes(report));
  }
  return fmt::format(
      "{} is held outside this allocator, by other processes or by other libraries in this "
      "one.{}\n"
      "  Stop them (pinfeed doctor lists them), or choose another GPU.",
      format_bytes(outside_bytes(report)), list_processes(report));
}

/// What makes matters worse, without being the cause by itself.
std::string further_causes(const OutOfMemoryReport& report, const Circumstances& circumstances) {
  constexpr std::size_t kNotableRounding = std::size_t{20} << 20;
  std::string text;
  if (circumstances.rounds_to_divisions &&
      less_by(circumstances.footprint_bytes, report.requested_bytes) > kNotableRounding) {
    text += fmt::format(
        "\n  roundup_power2_divisions makes the request {}. Raise that setting, or drop it.",
        format_bytes(circumstances.footprint_bytes));
  }
  if (report.diagnosis == Diagnosis::live_blocks && rival_bytes(report) > 0) {
    text += fmt::format("\n  A further {} is held outside this allocator.{}",
                        format_bytes(outside_bytes(report)), list_processes(report));
  }
  return text;
}

std::string explain_cause(const OutOfMemoryReport& report, const Circumstances& circumstances) {
  switch (report.diagnosis) {
    case Diagnosis::too_large:
      return "the card cannot hold the request even when it is empty.\n  Lower the batch size, or "
             "check how the size was computed.";
    case Diagnosis::fragmentation:
      return explain_fragmentation(report, circumstances.expandable);
    case Diagnosis::memory_cap:
      return fmt::format(
          "the card has room, but per_process_memory_fraction allows only {} of it.{}\n  Raise the "
          "fraction, or use less. {}",
          format_bytes(report.limit_bytes), list_tags(report), live_remedy(report));
    case Diagnosis::other_processes:
      return explain_outsiders(report, circumstances.footprint_bytes);
    case Diagnosis::live_blocks:
      break;
  }
  return fmt::format("this process's own blocks leave no room.{}\n  {}", list_tags(report),
                     live_remedy(report));
}

}  // namespace

Diagnosis diagnose(const OutOfMemoryReport& report, std::size_t footprint_bytes) {
  if (std::max(report.requested_bytes, footprint_bytes) > report.total_bytes)
    return Diagnosis::too_large;
  if (was_refused(report, footprint_bytes)) return Diagnosis::other_processes;
  const std::size_t needed = held_bytes(report) + footprint_bytes;
  const std::size_t on_card = report.reserved_bytes + report.free_bytes;
  if (needed <= std::min(on_card, report.limit_bytes)) {
    const bool needs_idle =
        report.reserved_bytes + footprint_bytes > std::min(on_card, report.limit_bytes);
    if (needs_idle) return Diagnosis::fragmentation;
  } else if (needed <= on_card) {
    return Diagnosis::memory_cap;
  }
  // Freeing every block would not help, and nobody else has anything to give up.
  const bool hopeless = held_bytes(report) == 0 || footprint_bytes > on_card;
  if (hopeless && rival_bytes(report) == 0) return Diagnosis::too_large;
  const bool rivals_decide = rival_bytes(report) > 0 && needed <= on_card + rival_bytes(report);
  return rivals_decide || held_bytes(report) == 0 ? Diagnosis::other_processes
                                                  : Diagnosis::live_blocks;
}

std::string explain(const OutOfMemoryReport& report, const Circumstances& circumstances) {
  return fmt::format(
      "{} is out of memory: tried to allocate {} ({} total capacity; {} already allocated; {} "
      "free; {} reserved).\n"
      "  Diagnosis, {}: {}{}",
      report.device.name(), format_bytes(report.requested_bytes), format_bytes(report.total_bytes),
      format_bytes(report.allocated_bytes), format_bytes(report.free_bytes),
      format_bytes(report.reserved_bytes), to_string(report.diagnosis),
      explain_cause(report, circumstances), further_causes(report, circumstances));
}

}  // namespace detail
}  // namespace pinfeed
