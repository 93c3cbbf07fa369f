#include <nanobind/stl/filesystem.h>

#include <pinfeed/detail/stats_fields.hpp>
#include <pinfeed/detail/torch_fields.hpp>

#include "bindings.hpp"

namespace pinfeed::python {
namespace {

class SettingsReader {
 public:
  explicit SettingsReader(nb::dict settings) : settings_(std::move(settings)) {}

  /// A key that is missing or None leaves `target` alone.
  template <class T>
  bool read(const char* key, T& target, const char* advice = "") const {
    if (!settings_.contains(key) || settings_[key].is_none()) return false;
    if (nb::try_cast(settings_[key], target)) return true;
    const std::string value = nb::repr(settings_[key]).c_str();
    throw nb::value_error((std::string(key) + " cannot be " + value + "." + advice).c_str());
  }

  template <class T>
  void read(const char* key, OrAutomatic<T>& target) const {
    if (settings_.contains(key) && nb::str("auto").equal(nb::str(settings_[key]))) return;
    if (T value{}; read(key, value, " None or 'auto' makes it automatic.")) target = value;
  }

  template <class Enum>
  void read(const char* key, Enum& target, std::initializer_list<std::string_view> names) const {
    if (std::string value; read(key, value)) target = choose<Enum>(key, value, names);
  }

 private:
  nb::dict settings_;
};

}  // namespace

void attend_to_python() {
  // Python runs handlers on its main thread alone, and another may outlive the interpreter.
  if (!is_main_thread() && !has_waiting_log_lines()) return;
  const nb::gil_scoped_acquire gil;
  pass_on_log_lines();
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

LoaderOptions to_options(const nb::dict& settings) {
  const SettingsReader reader(settings);
  LoaderOptions options;
  reader.read("batch_size", options.batch_size);
  reader.read("shuffle", options.shuffle);
  reader.read("num_workers", options.num_workers);
  reader.read("pin_memory", options.pin_memory);
  reader.read("drop_last", options.drop_last);
  reader.read("prefetch_batches", options.prefetch_batches);
  reader.read("prefetch_bytes", options.prefetch_bytes);
  reader.read("cache_bytes", options.cache_bytes);
  reader.read("seed", options.seed);
  reader.read("device", options.device);
  reader.read("worker_mode", options.worker_mode, {"process", "thread"});
  reader.read("decode", options.decode, {"auto", "cpu", "gpu"});
  reader.read("rank", options.rank);
  reader.read("world_size", options.world_size);
  reader.read("uneven", options.uneven, {"pad", "drop", "exact"});
  reader.read("shm", options.shm, {"auto", "strict"});
  reader.read("on_error", options.on_error, {"raise", "skip"});
  if (double seconds = 0; reader.read("timeout", seconds)) {
    options.timeout = std::chrono::duration<double>(seconds);
  }
  reader.read("stream_priority", options.stream_priority);
  reader.read("device_memory_limit_bytes", options.device_memory_limit_bytes);
  if (std::filesystem::path file; reader.read("trace_file", file)) options.trace_file = file;
  if (bool wanted = false; reader.read("torch_memory", wanted) && wanted) {
    options.field_allocator = detail::TorchFields::instance();
  }
  options.on_wait = attend_to_python;
  return options;
}

nb::dict to_dict(const LoaderStats& stats) {
  nb::dict figures;
  detail::visit_figures([&](const char* name, auto value) { figures[name] = value; }, stats);
  figures["wait_fraction"] = stats.wait_fraction();
  return figures;
}

LoaderStats to_stats(const nb::dict& figures) {
  const SettingsReader reader(figures);
  LoaderStats stats;
  detail::visit_figures([&](const char* name, auto& value) { reader.read(name, value); }, stats);
  return stats;
}

}  // namespace pinfeed::python
