#include <pinfeed/detail/lazy_storage.hpp>

#include "bindings.hpp"

// The commonest calls on NumPy's arrays, each in one step. An array is given as its
// __array_struct__, since asking a lazy one for its buffer would render it.

namespace pinfeed::python {
namespace {

namespace lazy = vision::detail;
using lazy::LazyPicture;
using lazy::Strided;

/// What NumPy documents as the content of that capsule.
struct ArrayStruct {
  static constexpr int kIsNative = 0x200;
  static constexpr int kIsWriteable = 0x400;

  static const ArrayStruct& in(const nb::capsule& array) {
    return *static_cast<const ArrayStruct*>(array.data());
  }
  std::uintptr_t address() const { return reinterpret_cast<std::uintptr_t>(data); }

  /// Nothing unless its elements are plain numbers.
  std::optional<Strided> view() const {
    if (std::string_view("biuf").find(kind) == std::string_view::npos || element_bytes > 8 ||
        (flags & kIsNative) == 0)
      return {};
    Strided view{
        address(), element_bytes, {shape, shape + dimensions}, {strides, strides + dimensions}};
    for (std::int64_t& stride : view.strides) {
      if (stride % element_bytes != 0) return {};
      stride /= element_bytes;
    }
    return view;
  }

  /// From uint8 of (height, width) or (height, width, channels), with the channels first.
  std::optional<Strided> planes() const {
    if (kind != 'u' || element_bytes != 1 || (dimensions != 2 && dimensions != 3)) return {};
    const bool has_axis = dimensions == 3;
    return Strided{address(),
                   1,
                   {has_axis ? shape[2] : 1, shape[0], shape[1]},
                   {has_axis ? strides[2] : 0, strides[0], strides[1]}};
  }

  int two;
  int dimensions;
  char kind;
  int element_bytes;
  int flags;
  const std::intptr_t* shape;
  const std::intptr_t* strides;
  void* data;
};

nb::tuple tuple_of(const std::vector<std::int64_t>& values) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(values)));
  if (!tuple.is_valid()) nb::raise_python_error();
  for (Py_ssize_t i = 0; i < std::ssize(values); ++i)
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(values[i]).release().ptr());
  return tuple;
}

nb::object array_view(const nb::capsule& array) {
  const std::optional<Strided> view = ArrayStruct::in(array).view();
  if (!view) return nb::none();
  return nb::make_tuple(view->address, view->element_bytes, tuple_of(view->shape),
                        tuple_of(view->strides));
}

/// Whether NumPy answers this index with a view, whatever the array. Numbers alone may give one
/// element.
bool gives_view(nb::handle index) {
  const auto keeps_axis = [](PyObject* item) {
    return PySlice_Check(item) || item == Py_Ellipsis || item == Py_None;
  };
  if (!PyTuple_CheckExact(index.ptr())) return keeps_axis(index.ptr());
  bool found = false;
  for (const nb::handle item : nb::borrow<nb::tuple>(index)) {
    if (keeps_axis(item.ptr())) {
      found = true;
    } else if (!PyLong_CheckExact(item.ptr())) {
      return false;
    }
  }
  return found;
}

bool assign_array(const nb::capsule& to_array, const nb::capsule& from_array) {
  const ArrayStruct& target = ArrayStruct::in(to_array);
  const ArrayStruct& source = ArrayStruct::in(from_array);
  if ((target.flags & ArrayStruct::kIsWriteable) == 0 || target.kind != source.kind) return false;
  const std::optional<Strided> to = target.view();
  const std::optional<Strided> from = source.view();
  return to && from && lazy::assign(*to, *from);
}

std::optional<LazyPicture> array_picture(const nb::capsule& array) {
  const std::optional<Strided> planes = ArrayStruct::in(array).planes();
  const std::optional<lazy::Levels> levels = planes ? lazy::levels_of(*planes) : std::nullopt;
  return levels ? std::optional(levels->picture) : std::nullopt;
}

bool assign_picture(const nb::capsule& array, const LazyPicture& picture) {
  const std::optional<Strided> planes = ArrayStruct::in(array).planes();
  return planes && lazy::assign(*planes, lazy::Levels{picture, {}});
}

}  // namespace

void bind_lazy_arrays(nb::module_& module) {
  module
      .def("array_address",
           [](const nb::capsule& array) { return ArrayStruct::in(array).address(); })
      .def("is_lazy_array",
           [](const nb::capsule& array) {
             return lazy::state_at(ArrayStruct::in(array).address()) == lazy::MemoryState::lazy;
           })
      .def("array_view", &array_view)
      .def("gives_view", &gives_view, nb::arg().none())
      .def("assign_array", &assign_array)
      .def("array_picture", &array_picture)
      .def("assign_picture", &assign_picture);
}

}  // namespace pinfeed::python
