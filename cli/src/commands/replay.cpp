#include <fmt/core.h>

#include <optional>

#include <pinfeed/allocator.hpp>
#include <pinfeed/detail/atomic_file.hpp>
#include <pinfeed/detail/replay.hpp>
#include <pinfeed/detail/simulated_gpu.hpp>
#include <pinfeed/detail/text.hpp>

#include "command.hpp"
#include "json.hpp"
#include "output.hpp"

namespace pinfeed::cli {
namespace {

class ReplayCommand final : public Command {
 public:
  std::string summary() const override {
    return "Run an allocation trace, and show what it reserves";
  }

  void declare(Flags& flags) override {
    flags.argument("TRACE", trace_path_, "CSV with the columns op, id, bytes and optionally tag");
    flags.custom(
        "--simulate", "SIZE", [this](const std::string& text) { set_capacity(text); },
        "Use a simulated GPU of this capacity, such as 24GiB");
    flags.text("--device", "cuda[:N]", device_name_, "The real GPU to use (default: cuda:0)");
    flags.text("--conf", "KEY:VALUE,...", conf_,
               "Allocator settings, on top of PINFEED_ALLOC_CONF");
    flags.text("--html", "FILE", html_path_,
               "Write a page with memory over time and the block map");
    flags.text("--snapshot", "FILE", snapshot_path_, "Write the blocks at the peak as JSON");
    flags.toggle("--summary", summary_, "Print all the statistics");
    flags.json(json_);
  }

  ExitCode run() override {
    std::optional<detail::SimulatedGpus> simulation;
    if (capacity_bytes_ != 0) {
      if (!device_name_.empty()) throw UsageError("--simulate and --device exclude each other");
      simulation.emplace(
          detail::SimulationOptions{.capacity_bytes = capacity_bytes_, .backed = false});
    }
    const detail::Trace trace = detail::read_trace(trace_path_);
    std::optional<storage::AtomicFile> html;
    std::optional<storage::AtomicFile> snapshot;
    open(html, html_path_);
    open(snapshot, snapshot_path_);
    const Device device = choose_gpu();
    configure(device);

    const detail::ReplayResult result = detail::replay(trace, detail::gpu(device)->allocator());
    const std::string where =
        simulation ? "a simulated GPU of " + detail::format_bytes(capacity_bytes_) : device.name();
    if (html)
      save(*html, detail::replay_page(
                      result, std::filesystem::path(trace_path_).filename().string(), where));
    if (snapshot) save(*snapshot, result.at_peak.to_json());
    report(result, trace, where);
    return result.error ? kFailed : kDone;
  }

 private:
  void set_capacity(const std::string& text) {
    capacity_bytes_ = parse_size(text);
    if (capacity_bytes_ < (std::size_t{2} << 20) || capacity_bytes_ > (std::size_t{4} << 40)) {
      throw UsageError(
          fmt::format("expected 2MiB to 4TiB with its unit, such as 24GiB, not \"{}\"", text));
    }
  }

  Device choose_gpu() const {
    if (device_name_ == "cpu" || cuda_device_count() == 0) {
      throw Error(
          "there is no GPU to replay on.\n  Add --simulate 24GiB, with your card's capacity.");
    }
    return Device::choose(device_name_.empty() ? "cuda" : device_name_);
  }

  void configure(Device device) const {
    if (conf_.empty()) return;
    AllocatorSettings settings = detail::gpu(device)->allocator().settings();
    try {
      settings.apply(conf_, device);
    } catch (const Error& error) {
      throw UsageError(fmt::format("--conf: {}", error.what()));
    }
    set_allocator_settings(settings, device);
  }

  void open(std::optional<storage::AtomicFile>& file, const std::string& path) const {
    if (path.empty()) return;
    refuse_to_overwrite(trace_path_, path);
    file.emplace(path);
  }

  static void save(storage::AtomicFile& file, std::string_view text) {
    file.write(text);
    file.commit();
  }

  void report(const detail::ReplayResult& result, const detail::Trace& trace,
              const std::string& where) const {
    const std::size_t requested = result.stats.requested_bytes.all.peak;
    const std::size_t reserved = result.stats.reserved_bytes.all.peak;
    if (json_) {
      Json object{{"peak_requested_bytes", requested},
                  {"peak_reserved_bytes", reserved},
                  {"operations", result.operations},
                  {"retries", result.stats.num_alloc_retries},
                  {"completed", !result.error}};
      if (result.error) object["diagnosis"] = to_string(result.error->diagnosis());
      if (summary_) object["stats"] = result.stats.to_map();
      print_json(object);
    } else {
      const double ratio = static_cast<double>(reserved) / static_cast<double>(requested);
      print(fmt::format(
          "{} operations on {}\npeak requested  {}\npeak reserved   {}{}\nretries         {}",
          result.operations, where, detail::format_bytes(requested), detail::format_bytes(reserved),
          requested > 0 ? fmt::format(" ({:.3f} times as much)", ratio) : "",
          result.stats.num_alloc_retries));
      if (summary_) print('\n' + memory_summary(result.stats, "After the last operation"));
    }
    if (result.error) {
      tell(fmt::format("operation {} of {}: {}", result.operations + 1, trace.operations.size(),
                       result.error->what()));
    }
  }

  std::string trace_path_;
  std::string device_name_;
  std::string conf_;
  std::string html_path_;
  std::string snapshot_path_;
  std::size_t capacity_bytes_ = 0;
  bool summary_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_replay_command() { return std::make_unique<ReplayCommand>(); }

}  // namespace pinfeed::cli
