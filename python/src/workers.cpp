#include <utility>

#include <pinfeed/detail/settings.hpp>
#include "bindings.hpp"
#include "engine/engine.hpp"
#include "guarded.hpp"
#include "python_job.hpp"
#include "python_request.hpp"

namespace pinfeed::python {
namespace {

/// The workers and the ring of a Python data set.
using Workers = Guarded<detail::Engine>;

void make_workers(Workers* self, nb::handle worker, const nb::dict& settings, std::size_t slots) {
  const LoaderOptions options = to_options(settings);
  // As long a grace as PyTorch gives: a sample may hold a lock, or be writing a cache file.
  const detail::RingShape shape{.slots = slots,
                                .fixed_bytes = kFixedBytes,
                                .uses_arena = true,
                                .has_headroom = false,
                                .stop_grace = std::chrono::seconds(5)};
  new (self) Workers([&] {
    return detail::make_process_owned<detail::Engine>(detail::settle_options(options), shape,
                                                      std::make_shared<PythonJob>(worker),
                                                      std::vector<DeviceStage>());
  });
}

void restart_workers(Workers& self, nb::handle worker) {
  self.change([&](detail::Engine& engine) {
    engine.stop_workers();
    engine.start_workers(std::make_shared<PythonJob>(worker));
  });
}

void submit_order(Workers& self, const nb::bytes& order, std::uint64_t batch_number, int worker) {
  auto request = std::make_shared<PythonRequest>(std::string(order.c_str(), order.size()),
                                                 batch_number, worker);
  self.change([&](detail::Engine& engine) { engine.submit(std::move(request)); });
}

nb::tuple take_answer(Workers& self, std::uintptr_t stream) {
  std::string message;
  const Batch batch = self.change([&](detail::Engine& engine) {
    if (engine.requests().empty()) throw Error("no batch has been asked for.");
    const auto request = std::static_pointer_cast<PythonRequest>(engine.requests().front());
    engine.set_stream(stream_at(stream));
    Batch taken = engine.take();
    message = std::move(request->message());
    return taken;
  });
  return nb::make_tuple(nb::bytes(message.data(), message.size()),
                        std::vector<Tensor>(batch.fields().begin(), batch.fields().end()));
}

void end_pass(Workers& self, bool is_complete, bool keeps_workers) {
  self.change([&](detail::Engine& engine) {
    engine.stop_clock(is_complete);
    if (keeps_workers) {
      engine.cancel();
    } else {
      engine.stop_workers();
    }
  });
}

}  // namespace

void bind_workers(nb::module_& module) {
  bind_slot(module);
  module.def("empty_stats", [] { return to_dict({}); });
  module.def("automatic_worker_count", &detail::automatic_worker_count);
  nb::class_<Workers>(module, "Workers")
      .def("__init__", &make_workers)
      .def("restart", &restart_workers)
      .def("submit", &submit_order)
      .def("take", &take_answer)
      .def("end_pass", &end_pass)
      .def("pending",
           [](Workers& self) {
             return self.inspect([](detail::Engine& engine) { return engine.requests().size(); });
           })
      .def("worker_pids",
           [](Workers& self) {
             return self.inspect([](detail::Engine& engine) { return engine.worker_pids(); });
           })
      .def("stats",
           [](Workers& self) {
             return to_dict(self.inspect([](detail::Engine& engine) { return engine.stats(); }));
           })
      .def("close", &Workers::close);
}

}  // namespace pinfeed::python
