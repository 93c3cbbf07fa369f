#include <pinfeed/detail/torch_fields.hpp>
#include <pinfeed/dlpack.hpp>

#include "bindings.hpp"

namespace pinfeed::python {
namespace {

/// DLPack's numbers for streams that have no address.
constexpr std::intptr_t kNoStream = -1;
constexpr std::intptr_t kDefaultStream = 1;

nb::object to_capsule(const Tensor& tensor) {
  DLManagedTensor* managed = to_dlpack(tensor);
  PyObject* capsule = PyCapsule_New(managed, "dltensor", [](PyObject* self) {
    // A consumer renames the capsule, and then calls the deleter itself.
    if (PyCapsule_IsValid(self, "dltensor") == 0) return;
    auto* unused = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(self, "dltensor"));
    unused->deleter(unused);
  });
  if (capsule != nullptr) return nb::steal(capsule);
  managed->deleter(managed);
  throw nb::python_error();
}

nb::object take_torch_handle(const Tensor& tensor) {
  void* const handle = detail::TorchFields::take_handle(tensor);
  return handle != nullptr ? nb::object(nb::capsule(handle)) : nb::none();
}

nb::tuple dlpack_device(const Tensor& tensor) {
  const Device device = tensor.device();
  return device.is_cuda() ? nb::make_tuple(int{kDLCUDA}, device.index())
                          : nb::make_tuple(int{kDLCPU}, 0);
}

nb::object export_dlpack(const Tensor& tensor, std::optional<std::intptr_t> stream,
                         nb::handle /*max_version*/, nb::handle device, std::optional<bool> copy) {
  if (copy == true || (!device.is_none() && !device.equal(dlpack_device(tensor)))) {
    throw nb::buffer_error("a field is exported in place. Copy or move it after the import.");
  }
  if (tensor.device().is_cuda() && stream != kNoStream) {
    const std::intptr_t number = stream.value_or(kDefaultStream);
    tensor.record_stream(number == kDefaultStream ? nullptr
                                                  : stream_at(static_cast<std::uintptr_t>(number)));
  }
  return to_capsule(tensor);
}

nb::tuple shape_of(const Tensor& tensor) { return nb::tuple(nb::cast(tensor.shape())); }

nb::dict array_interface(const Tensor& tensor) {
  if (tensor.device().is_cuda() || tensor.dtype() == DType::bfloat16) {
    throw nb::type_error(("NumPy cannot hold the field \"" + tensor.name() + "\", which is " +
                          std::string(name_of(tensor.dtype())) + " on " + tensor.device().name() +
                          ". Use output='torch' or output='dlpack'.")
                             .c_str());
  }
  nb::dict description;
  description["version"] = 3;
  description["shape"] = shape_of(tensor);
  description["typestr"] =
      name_of(tensor.dtype()).front() + std::to_string(size_of(tensor.dtype()));
  description["data"] = nb::make_tuple(reinterpret_cast<std::uintptr_t>(tensor.raw_data()), false);
  return description;
}

}  // namespace

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor", "One field of a batch, for any framework's from_dlpack.")
      .def_prop_ro("name", &Tensor::name)
      .def_prop_ro("shape", &shape_of)
      .def_prop_ro("dtype", [](const Tensor& self) { return std::string(name_of(self.dtype())); })
      .def_prop_ro("device", [](const Tensor& self) { return self.device().name(); })
      .def_prop_ro("nbytes", &Tensor::size_bytes)
      .def_prop_ro("is_pinned", &Tensor::is_pinned)
      .def(
          "record_stream",
          [](const Tensor& self, std::uintptr_t stream) { self.record_stream(stream_at(stream)); },
          "stream"_a)
      .def("_capsule", &to_capsule)
      .def("_take_torch_handle", &take_torch_handle)
      .def("__dlpack__", &export_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", &dlpack_device)
      .def_prop_ro("__array_interface__", &array_interface);
}

}  // namespace pinfeed::python
