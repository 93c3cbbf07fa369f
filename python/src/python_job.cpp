#include "python_job.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>

#include <pinfeed/detail/deferred_images.hpp>
#include <pinfeed/detail/spawner.hpp>
#include <pinfeed/error.hpp>

#include "bytes.hpp"

namespace pinfeed::python {
namespace {

using detail::kWholeBatch;
using detail::OpaqueAnswer;

/// What Python sees of a request. It is of no use once the request is over.
class Slot {
 public:
  Slot(OpaqueAnswer* answer, vision::detail::SlotFiles* files) : answer_(answer), files_(files) {}
  void expire() {
    answer_ = nullptr;
    files_->end_batch();
  }

  nb::bytes task() const {
    const std::span<const std::byte> bytes = answer().task();
    return nb::bytes(bytes.data(), bytes.size());
  }

  /// Raises if the batch is no longer wanted.
  void check() const {
    if (answer().run().is_abandoned()) give_up();
  }

  /// Makes this slot an iterator over `keys`. A report of a crash or a stall names the last one.
  Slot& announcing(const nb::iterable& keys) {
    keys_ = nb::iter(keys);
    return *this;
  }

  /// The type's tp_iternext: a bound method would take longer than a small sample does.
  static PyObject* next_key(PyObject* self) noexcept try {
    Slot& slot = *nb::inst_ptr<Slot>(self);
    slot.key_ = nb::none();
    slot.check();
    PyObject* key = slot.keys_ ? PyIter_Next(slot.keys_.ptr()) : nullptr;
    std::int64_t number = -1;
    if (key != nullptr) slot.key_ = nb::borrow(key);
    const bool is_number = nb::try_cast(slot.key_, number, false) && number >= 0;
    slot.answer().run().set_item(is_number ? number : kWholeBatch);
    return key;
  } catch (const std::exception& error) {
    return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
  }

  bool is_retry() const { return answer().is_retry(); }

  /// The key that was being read when the data set raised, or None.
  nb::object failed_key() const { return key_; }

  nb::object add_block(std::size_t size_bytes) {
    std::span<std::byte> bytes;
    write([&] { bytes = answer().add_block(size_bytes); });
    return nb::steal(PyMemoryView_FromMemory(reinterpret_cast<char*>(bytes.data()),
                                             static_cast<Py_ssize_t>(size_bytes), PyBUF_WRITE));
  }

  /// DeferredRecipe::defer() of a file that is read into the slot. Only for the job's own thread.
  vision::detail::DeferredImage defer_file(const vision::detail::DeferredRecipe& recipe,
                                           const nb::bytes& path, std::uint64_t seed,
                                           bool verifies) {
    const std::string name(path.c_str(), path.size());
    if (name.find('\0') != std::string::npos || answer_ == nullptr)
      throw SampleError("this file cannot be read into the slot.");
    const ReleasedGil released;
    std::shared_ptr<vision::detail::MovableFile> file;
    write([&] { file = files_->read(name, answer()); });
    vision::detail::DeferredImage image = recipe.defer({file->bytes, name, seed}, false, verifies);
    image.file = std::move(file);
    image.drop_needless_file();
    return image;
  }

  /// Once for a batch.
  void add_table(vision::detail::BatchTable& table) {
    write([&] { table.store(answer(), *files_); });
  }

  void finish(const nb::bytes& message, std::size_t rows) {
    write([&] { answer().finish(span_of(message), rows); });
  }

 private:
  OpaqueAnswer& answer() const {
    if (answer_ == nullptr) throw Error("this batch has been delivered.");
    return *answer_;
  }

  template <class Write>
  static void write(Write action) {
    try {
      action();
    } catch (const detail::RunAbandoned&) {
      give_up();
    }
  }

  [[noreturn]] static void give_up() { throw WorkerError("the batch is no longer wanted."); }

  OpaqueAnswer* answer_;
  vision::detail::SlotFiles* files_;
  nb::object keys_;
  nb::object key_ = nb::none();
};

void serve_spawned(nb::handle worker, int number, const detail::RingDescriptors& descriptors,
                   int host_pid, int host_sentinel) {
  PythonJob job(worker, nullptr);
  job.keep_heap();
  detail::serve_spawned(job, number, descriptors, host_pid, host_sentinel);
}

}  // namespace

void PythonJob::start(int worker) {
  const nb::gil_scoped_acquire gil;
  try {
    worker_.attr("start")(worker);
  } catch (const nb::python_error& error) {
    throw WorkerError(error.what());
  }
}

void PythonJob::run(detail::Run& run) {
  OpaqueAnswer answer(run);
  if (answer.repairs(vision::detail::batch_table_stage())) return;
  const nb::gil_scoped_acquire gil;
  const nb::object slot = nb::cast(Slot(&answer, &files_));
  std::optional<std::string> failure;
  try {
    worker_.attr("run")(slot);
  } catch (const nb::python_error& error) {
    if (!run.is_abandoned()) failure = error.what();
  }
  nb::cast<Slot&>(slot).expire();
  if (failure) throw WorkerError(*failure);
  if (heap_) heap_->fit(answer.size_bytes());
}

void PythonJob::stop(int /*worker*/) noexcept {
  const nb::gil_scoped_acquire gil;
  try {
    worker_.attr("stop")();
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("the end of a worker");
  }
}

void PythonJob::before_fork() noexcept {
  gil_ = PyGILState_Ensure();
  PyOS_BeforeFork();
  // The child must not collect before forked() has frozen what it inherits.
  collects_ = PyGC_Disable() != 0;
}

void PythonJob::after_fork(bool in_child) noexcept {
  if (in_child) {
    PyOS_AfterFork_Child();
    keep_heap();
    try {
      worker_.attr("forked")();
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("the start of a worker");
    }
  } else {
    PyOS_AfterFork_Parent();
  }
  if (collects_) PyGC_Enable();
  // A worker too lets go of the GIL, so that a data set's own threads run while it is idle.
  PyGILState_Release(gil_);
}

void bind_job(nb::module_& module) {
  module.def("serve_spawned", &serve_spawned, WithoutGil());
  module.def("inherited_file_in_use", []() -> std::optional<std::filesystem::path> {
    return detail::inherited_file_in_use();
  });
  static const std::array<PyType_Slot, 3> kIterator{
      {{Py_tp_iter, reinterpret_cast<void*>(&PyObject_SelfIter)},
       {Py_tp_iternext, reinterpret_cast<void*>(&Slot::next_key)},
       {0, nullptr}}};
  nb::class_<Slot>(module, "Slot", nb::type_slots(kIterator.data()))
      .def("task", &Slot::task)
      .def("check", &Slot::check)
      .def("announcing", &Slot::announcing, nb::rv_policy::none)
      .def("is_retry", &Slot::is_retry)
      .def("failed_key", &Slot::failed_key)
      .def("add_block", &Slot::add_block)
      .def("defer_file", &Slot::defer_file)
      .def("add_table", &Slot::add_table)
      .def("finish", &Slot::finish);
}

}  // namespace pinfeed::python
