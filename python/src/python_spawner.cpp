#include "python_spawner.hpp"

#include <nanobind/stl/array.h>
#include <sys/mman.h>

namespace pinfeed::python {
namespace {

class PythonSpawner final : public detail::Spawner {
 public:
  explicit PythonSpawner(nb::handle launcher)
      : launcher_(launcher), processes_(nb::getattr(launcher, "processes")) {}
  ~PythonSpawner() override {
    if (Py_IsInitialized() == 0) {
      processes_.release();
      return;
    }
    const HeldGil gil;
    processes_.reset();
  }

  int spawn(int worker, const detail::RingDescriptors& descriptors) override {
    const HeldGil gil;
    // Many builds of Python lack os.memfd_create. The launcher closes it.
    const int file = memfd_create("pinfeed-worker", MFD_CLOEXEC);
    if (file < 0) {
      PyErr_SetFromErrno(PyExc_OSError);
      throw nb::python_error();
    }
    return nb::cast<int>(launcher_.attr("spawn")(worker, descriptors, file));
  }

  std::optional<int> exit_code(int worker) override {
    if (Py_IsInitialized() == 0) return std::nullopt;
    const HeldGil gil;
    return nb::cast<std::optional<int>>(processes_.attr("exit_code")(worker));
  }

  void reap(std::chrono::milliseconds grace) noexcept override {
    // multiprocessing's exit handler has done it.
    if (Py_IsInitialized() == 0) return;
    const HeldGil gil;
    const nb::error_scope pending_exception;
    try {
      processes_.attr("reap")(std::chrono::duration<double>(grace).count());
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("the end of the workers");
    }
  }

  std::string advice_on_early_exit() const override {
    return "Its own error is printed above. A spawned worker imports your main module again, so "
           "put "
           "the code that reads the loader under: if __name__ == '__main__':";
  }

 private:
  nb::handle launcher_;
  nb::object processes_;
};

}  // namespace

std::shared_ptr<detail::Spawner> spawner_of(nb::handle launcher) {
  return std::make_shared<PythonSpawner>(launcher);
}

}  // namespace pinfeed::python
