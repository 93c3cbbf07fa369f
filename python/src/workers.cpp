#include <utility>

#include <pinfeed/detail/batch_table.hpp>
#include <pinfeed/detail/opaque_loader.hpp>
#include <pinfeed/detail/settings.hpp>

#include "bindings.hpp"
#include "guarded.hpp"
#include "python_job.hpp"
#include "python_spawner.hpp"

namespace pinfeed::python {
namespace {

using detail::OpaqueLoader;
using Workers = Guarded<OpaqueLoader>;
using Self = nb::pointer_and_handle<Workers>;

/// A launcher is kept in an attribute, where the collector sees it. Replacements need it.
std::shared_ptr<PythonJob> job_of(nb::handle workers, nb::handle worker) {
  const bool spawns = nb::hasattr(worker, "spawn");
  workers.attr("_launcher") = spawns ? worker : nb::none();
  return std::make_shared<PythonJob>(worker, spawns ? spawner_of(worker) : nullptr);
}

void make_workers(Self self, nb::handle worker, const nb::dict& settings, std::size_t slots) {
  const LoaderOptions options = to_options(settings);
  const auto job = job_of(self.h, worker);
  new (self.p) Workers([&] {
    return detail::make_process_owned<OpaqueLoader>(job, vision::detail::batch_table_stage(),
                                                    options, slots);
  });
}

void restart_workers(Self self, nb::handle worker) {
  const nb::object earlier = self.h.attr("_launcher");
  Workers::method (&OpaqueLoader::restart)(*self.p, job_of(self.h, worker));
}

void submit_task(Workers& self, const nb::bytes& task, std::uint64_t batch_number, int worker) {
  Workers::method (&OpaqueLoader::submit)(self, {task.c_str(), task.size()}, batch_number, worker);
}

nb::tuple take_answer(Workers& self, std::uintptr_t stream) {
  const auto [message, batch] = Workers::method(&OpaqueLoader::take)(self, stream_at(stream));
  return nb::make_tuple(nb::bytes(message.data(), message.size()), fields_of(batch));
}

}  // namespace

void bind_workers(nb::module_& module) {
  bind_job(module);
  module.def("empty_stats", [] { return to_dict({}); });
  module.def("automatic_worker_count", &detail::automatic_worker_count);
  nb::class_<Workers>(module, "Workers", nb::dynamic_attr())
      .def("__init__", &make_workers)
      .def("restart", &restart_workers)
      .def("submit", &submit_task)
      .def("take", &take_answer)
      .def("end_epoch", Workers::method(&OpaqueLoader::end_epoch))
      .def("pending", Workers::method(&OpaqueLoader::pending))
      .def("worker_pids", Workers::method(&OpaqueLoader::worker_pids))
      .def("stats",
           [](Workers& self) { return to_dict(Workers::method(&OpaqueLoader::stats)(self)); })
      .def("close", &Workers::close);
}

}  // namespace pinfeed::python
