#include <algorithm>

#include <pinfeed/error.hpp>
#include <pinfeed/out_of_memory_error.hpp>
#include <pinfeed/remote_error.hpp>

#include "bindings.hpp"

namespace pinfeed::python {

int position_of(std::string_view setting, const std::string& value,
                std::initializer_list<std::string_view> names) {
  const auto* const found = std::find(names.begin(), names.end(), value);
  if (found != names.end()) return static_cast<int>(found - names.begin());
  std::string text = std::string(setting) + " is '" + value + "'. Use one of:";
  for (const std::string_view name : names) text.append(" '").append(name).append("',");
  text.back() = '.';
  throw nb::value_error(text.c_str());
}

DType dtype_named(const std::string& name) {
  for (int number = 0; number <= static_cast<int>(DType::complex128); ++number) {
    if (name_of(static_cast<DType>(number)) == name) return static_cast<DType>(number);
  }
  throw nb::value_error(("dtype is '" + name + "'. Use a name such as 'float32'.").c_str());
}

namespace {

template <class Exception>
nb::handle bind_error(nb::module_& module, const char* name, nb::handle base, const char* doc) {
  nb::exception<Exception> type(module, name, base);
  type.attr("__module__") = "pinfeed";
  type.attr("__doc__") = doc;
  // The translator that is registered last is asked first.
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Exception& error) {
          PyErr_Format(static_cast<PyObject*>(python_type), "%s", error.what());
        }
      },
      type.ptr());
  return type;
}

void bind_errors(nb::module_& module) {
  const nb::handle base = bind_error<Error>(module, "Error", PyExc_RuntimeError,
                                            "The base of pinfeed's errors. It is a RuntimeError.");
  bind_error<WorkerError>(module, "WorkerError", base,
                          "A worker crashed, could not start or timed out.");
  bind_error<SharedMemoryError>(
      module, "SharedMemoryError", base,
      "The prefetched batches do not fit in /dev/shm or in the memory limit.");
  bind_error<SampleError>(module, "SampleError", base, "A sample could not be loaded.");
  bind_error<RemoteError>(module, "RemoteError", base,
                          "A server failed or refused a request, or its data has changed.");
  bind_error<CudaError>(module, "CudaError", base, "A CUDA call failed, or the GPU is not there.");
  bind_error<OutOfMemoryError>(module, "OutOfMemoryError", base,
                               "GPU memory or pinned memory has run out.");
}

}  // namespace
}  // namespace pinfeed::python

NB_MODULE(_core, module) {
  namespace py = pinfeed::python;
  // A loader in a global variable is no leak.
  nanobind::set_leak_warnings(false);
  module.attr("version") = PINFEED_VERSION;
  py::bind_log(module);
  py::bind_errors(module);
  py::bind_tensor(module);
  py::bind_datasets(module);
  py::bind_vision(module);
  py::bind_video(module);
  py::bind_deferred_image(module);
  py::bind_lazy_picture(module);
  py::bind_torch_calls(module);
  py::bind_lazy_storage(module);
  py::bind_lazy_arrays(module);
  py::bind_opencv_calls(module);
  py::bind_annotations(module);
  py::bind_mixing(module);
  py::bind_loader(module);
  py::bind_workers(module);
  py::bind_memory(module);
  py::bind_tuning(module);
  py::bind_files(module);
  py::bind_hashing(module);
#ifdef PINFEED_TEST_HOOKS
  py::bind_test_hooks(module);
#endif
}
