#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include <pinfeed/batch.hpp>
#include <pinfeed/dtype.hpp>
#include <pinfeed/options.hpp>
#include <pinfeed/sampler.hpp>
#include <pinfeed/stats.hpp>
#include <pinfeed/tar_index.hpp>

#include "released_gil.hpp"

namespace pinfeed::python {

namespace nb = nanobind;
using nb::literals::operator""_a;  // NOLINT(misc-unused-using-decls)
using WithoutGil = nb::call_guard<ReleasedGil>;

/// A sampler that Python does not own, so that it can be dropped without the GIL.
struct SamplerHandle {
  std::shared_ptr<Sampler> sampler;
};

void bind_log(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_datasets(nb::module_& module);
void bind_vision(nb::module_& module);
void bind_video(nb::module_& module);
void bind_deferred_image(nb::module_& module);
void bind_lazy_picture(nb::module_& module);
void bind_torch_calls(nb::module_& module);
void bind_lazy_storage(nb::module_& module);
void bind_lazy_arrays(nb::module_& module);
void bind_opencv_calls(nb::module_& module);
void bind_files(nb::module_& module);
void bind_hashing(nb::module_& module);
void bind_annotations(nb::module_& module);
void bind_mixing(nb::module_& module);
void bind_test_hooks(nb::module_& module);
void bind_loader(nb::module_& module);
void bind_workers(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_tuning(nb::module_& module);

/// The position of `value` in `names`. Raises ValueError, listing them, if it has none.
int position_of(std::string_view setting, const std::string& value,
                std::initializer_list<std::string_view> names);

/// `names` are those of the enumerators, in order.
template <class Enum>
Enum choose(std::string_view setting, const std::string& value,
            std::initializer_list<std::string_view> names) {
  return static_cast<Enum>(position_of(setting, value, names));
}

DType dtype_named(const std::string& name);

/// Scans the shards of these patterns, or loads the one saved index that they name.
TarIndex open_shards(const std::vector<std::filesystem::path>& patterns,
                     const std::filesystem::path& root);

inline Stream stream_at(std::uintptr_t address) {
  return reinterpret_cast<Stream>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline std::vector<Tensor> fields_of(const Batch& batch) {
  return {batch.fields().begin(), batch.fields().end()};
}

/// For a thread that waits: passes on the log, and throws what a signal's handler raises.
void attend_to_python();
/// Options with the keys of `settings` changed, which let Ctrl-C end a wait.
LoaderOptions to_options(const nb::dict& settings);
nb::dict to_dict(const LoaderStats& stats);
LoaderStats to_stats(const nb::dict& figures);

}  // namespace pinfeed::python
