#include <nanobind/stl/pair.h>
#include <nanobind/stl/unique_ptr.h>

#include <array>

#include <pinfeed/detail/lazy_storage.hpp>

#include "bytes.hpp"

namespace pinfeed::python {
namespace {

namespace lazy = vision::detail;
using lazy::ElementMap;
using lazy::LazyPicture;
using lazy::LazyStorage;
using lazy::Strided;
using lazy::ViewPlacer;
using Extents = std::vector<std::int64_t>;

/// From a lazy_views.View.
Strided strided_of(nb::handle view) {
  return {nb::cast<std::uintptr_t>(view[0]), nb::cast<int>(view[1]), nb::cast<Extents>(view[2]),
          nb::cast<Extents>(view[3])};
}

int export_storage(PyObject* self, Py_buffer* buffer, int flags) {
  const LazyStorage& storage = *nb::inst_ptr<LazyStorage>(self);
  return PyBuffer_FillInfo(buffer, self, storage.data(),
                           static_cast<Py_ssize_t>(storage.size_bytes()), 0, flags);
}

int (*export_plain_array)(PyObject*, Py_buffer*, int) = nullptr;

int export_rendered_array(PyObject* self, Py_buffer* buffer, int flags) {
  if (!nb::steal(PyObject_CallMethod(self, "_before_export", nullptr)).is_valid()) return -1;
  return export_plain_array(self, buffer, flags);
}

/// Python classes can only take part in the buffer protocol from version 3.12 on.
nb::object with_export_hook(nb::handle array_type) {
  export_plain_array = reinterpret_cast<decltype(export_plain_array)>(
      PyType_GetSlot(reinterpret_cast<PyTypeObject*>(array_type.ptr()), Py_bf_getbuffer));
  std::array<PyType_Slot, 2> slots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(export_rendered_array)}, {}}};
  PyType_Spec spec{"pinfeed._core.HookedArray", 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                   slots.data()};
  nb::object type = nb::steal(PyType_FromSpecWithBases(&spec, nb::make_tuple(array_type).ptr()));
  if (!type.is_valid()) nb::raise_python_error();
  return type;
}

/// Never dropped, since a fault can come at any time.
nb::handle note_fault;

/// Python runs this as soon as the native call has returned, so in the frame that made it.
int tell_of_fault(void* /*unused*/) {
  const int pictures = lazy::take_faulted_pictures();
  if (pictures == 0) return 0;
  return nb::steal(PyObject_CallFunction(note_fault.ptr(), "i", pictures)).is_valid() ? 0 : -1;
}

void bind_storage_class(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(export_storage)}, {}}};
  nb::class_<LazyStorage>(module, "LazyStorage", nb::type_slots(slots.data()))
      .def(nb::init<std::int64_t, int>())
      .def_prop_ro("was_never_needed", &LazyStorage::was_never_needed)
      .def_prop_ro("address", [](const LazyStorage& storage) {
        return reinterpret_cast<std::uintptr_t>(storage.data());
      });
  module.def("with_export_hook", &with_export_hook);
  module.def("is_lazy_at", [](std::uintptr_t address) {
    return lazy::state_at(address) == lazy::MemoryState::lazy;
  });
  module.def("was_lazy_at", [](std::uintptr_t address) {
    return lazy::state_at(address) != lazy::MemoryState::ordinary;
  });
  module.def("has_pictures_at", &lazy::has_pictures_at);
  module.def("render_at", &lazy::render_at);
  module.def("held_picture_bytes", &lazy::held_picture_bytes);
  module.def("is_wasteful", &lazy::is_wasteful);
  module.def("render_wasteful_storages", &lazy::render_wasteful_storages);
  module.def("guard_lazy_pages", [](nb::object note) {
    if (!note_fault.is(note)) note_fault = note.release();
    lazy::guard_lazy_pages([] { Py_AddPendingCall(tell_of_fault, nullptr); });
  });
  module.def("rethrow_fault_error", &lazy::rethrow_fault_error);
}

void bind_view_calls(nb::module_& module) {
  module.def("assign_view", [](nb::handle to, nb::handle from) {
    return lazy::assign(strided_of(to), strided_of(from));
  });
  module.def(
      "assign_levels", [](nb::handle to, const LazyPicture& picture, const nb::bytes& table) {
        return lazy::assign(strided_of(to), lazy::Levels{picture, {table.c_str(), table.size()}});
      });
  module.def("assign_plane", [](nb::handle to, const LazyPicture& plane, const std::string& dtype) {
    return lazy::assign_float_plane(strided_of(to), plane, dtype_named(dtype));
  });
  module.def("plane_at", [](nb::handle view) { return lazy::float_plane_of(strided_of(view)); });
  module.def("levels_of", [](nb::handle view) -> std::optional<std::pair<LazyPicture, nb::bytes>> {
    const std::optional<lazy::Levels> levels = lazy::levels_of(strided_of(view));
    if (!levels) return {};
    return std::pair(levels->picture, nb::bytes(levels->table.data(), levels->table.size()));
  });
}

void bind_element_map(nb::module_& module) {
  nb::class_<ElementMap>(module, "ElementMap")
      .def_static("of",
                  [](const nb::list& views, const Extents& shape, const Extents& strides) {
                    std::vector<Strided> operands;
                    for (const nb::handle view : views) operands.push_back(strided_of(view));
                    return ElementMap::of(operands, shape, strides);
                  })
      .def_prop_ro("size", &ElementMap::size)
      .def("values",
           [](const ElementMap& map, std::size_t operand) {
             nb::bytearray values(nullptr, map.size_bytes(operand));
             map.copy_values(operand, static_cast<std::byte*>(values.data()));
             return values;
           })
      .def("has_negative_zero", &ElementMap::has_negative_zero)
      .def("write", [](const ElementMap& map, nb::handle to, std::uintptr_t results,
                       std::uint64_t infinity) {
        return map.write(strided_of(to), memory_at(results), infinity);
      });
}

}  // namespace

void bind_lazy_storage(nb::module_& module) {
  bind_storage_class(module);
  bind_view_calls(module);
  bind_element_map(module);
  nb::class_<ViewPlacer>(module, "ViewPlacer")
      .def(nb::init<lazy::BatchTable&, bool>(), nb::keep_alive<1, 2>())
      .def("take", [](ViewPlacer& placer, nb::handle view,
                      const Extents& strides) { return placer.take(strided_of(view), strides); })
      .def("place", &ViewPlacer::place)
      .def("finish", &ViewPlacer::finish);
}

}  // namespace pinfeed::python
