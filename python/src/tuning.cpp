#include <array>
#include <chrono>
#include <memory>
#include <utility>

#include <pinfeed/detail/timed_loader.hpp>

#include "bindings.hpp"

namespace pinfeed::python {
namespace {

using Seconds = std::chrono::duration<double>;

/// A pinfeed.DataLoader in a trial, through an object that has these methods. Needs the GIL.
class PythonLoader final : public detail::TimedLoader {
 public:
  PythonLoader(nb::handle make, LoaderOptions options)
      : loader_(make(options.num_workers.is_automatic()
                         ? nb::object(nb::str("auto"))
                         : nb::cast(options.num_workers.value_or(0)))),
        options_(std::move(options)) {
    options_.num_workers = ask<int>("workers");
  }

  void start_epoch(std::int64_t number) override { loader_.attr("start_epoch")(number); }
  bool next() override { return ask<bool>("next"); }
  bool has_step() const override { return ask<bool>("has_step"); }
  void step() override { loader_.attr("step")(); }
  std::size_t samples_in_hand() const override { return ask<std::size_t>("samples_in_hand"); }
  void close() override { loader_.attr("close")(); }

  LoaderOptions options() const override { return options_; }
  LoaderStats stats() const override { return to_stats(ask<nb::dict>("stats")); }
  std::size_t batches_in_epoch() override { return ask<std::size_t>("batches_in_epoch"); }
  std::size_t lookahead() const override { return ask<std::size_t>("lookahead"); }
  bool has_one_worker_a_batch() const override { return ask<bool>("has_one_worker_a_batch"); }

 private:
  template <class T>
  T ask(const char* method) const {
    return nb::cast<T>(loader_.attr(method)());
  }

  nb::object loader_;
  LoaderOptions options_;
};

/// What is measured: a native data set with its step, or a function that makes a PythonLoader's
/// object. The Python objects are the caller's.
struct Subject {
  explicit Subject(const nb::dict& given)
      : options(to_options(nb::cast<nb::dict>(given["settings"]))),
        audience(choose<detail::Audience>(
            "audience", nb::cast<std::string>(given["audience"]),
            {"general", "python_loader", "native_data_loader", "python_dataset"})) {
    options.stream = stream_at(nb::cast<std::uintptr_t>(given["stream"]));
    if (audience != detail::Audience::python_loader) {
      make = [make = nb::handle(given["make"])](const LoaderOptions& chosen) {
        return std::make_unique<PythonLoader>(make, chosen);
      };
      return;
    }
    dataset = nb::cast<AnyDataset>(given["dataset"]);
    if (!given["sampler"].is_none()) {
      options.sampler = nb::cast<SamplerHandle>(given["sampler"]).sampler;
    }
    if (given["step"].is_none()) return;
    step = [function = nb::handle(given["step"])](const Batch& batch) {
      const nb::gil_scoped_acquire gil;
      function(fields_of(batch));
    };
  }

  LoaderOptions options;
  detail::Audience audience;
  detail::MakeTimedLoader make;
  std::optional<AnyDataset> dataset;
  std::function<void(const Batch&)> step;
};

/// Also where Ctrl-C is noticed, if the loader never waits.
void report_progress(nb::handle progress, double share) {
  const nb::gil_scoped_acquire gil;
  progress(share);
}

nb::dict figures_of(const BenchResult& result, detail::Audience audience) {
  nb::dict figures;
  figures["samples_per_second"] = result.samples_per_second();
  figures["wait_fraction"] = result.wait_fraction();
  figures["fed_ratio"] = result.fed_ratio();
  figures["step_samples_per_second"] = result.step_samples_per_second;
  figures["first_batch_seconds"] = result.first_batch_seconds;
  figures["stats"] = to_dict(result.stats);
  figures["verdict"] = detail::verdict_for(result, audience);
  figures["text"] = detail::text_for(result, audience);
  return figures;
}

nb::dict bench_subject(const nb::dict& given, double duration, double warm_up, std::int64_t epochs,
                       nb::handle progress) {
  const Subject subject(given);
  const BenchOptions how{subject.step, Seconds(duration), Seconds(warm_up), epochs,
                         [&](double share) { report_progress(progress, share); }};
  const BenchResult result = [&] {
    if (!subject.dataset) return detail::bench_loader(subject.make, subject.options, how);
    const ReleasedGil released;
    return bench(*subject.dataset, subject.options, how);
  }();
  return figures_of(result, subject.audience);
}

nb::dict settings_of(const TuneRow& row) {
  constexpr std::array kDecodeNames{"auto", "cpu", "gpu"};
  nb::dict settings;
  settings["num_workers"] = row.num_workers.is_automatic() ? nb::object(nb::str("auto"))
                                                           : nb::cast(row.num_workers.value_or(0));
  settings["pin_memory"] =
      row.pin_memory.is_automatic() ? nb::none() : nb::cast(row.pin_memory == true);
  settings["decode"] = kDecodeNames.at(static_cast<std::size_t>(row.decode));
  return settings;
}

nb::tuple tune_subject(const nb::dict& given, double duration, double warm_up,
                       std::vector<int> num_workers, int rounds, const std::string& title,
                       nb::handle progress) {
  const Subject subject(given);
  TuneOptions how{subject.step, Seconds(duration), Seconds(warm_up), std::move(num_workers)};
  how.rounds = rounds;
  how.on_progress = [&](std::size_t done, std::size_t total) {
    report_progress(progress, static_cast<double>(done) / static_cast<double>(total));
  };
  const TuneResult result = [&] {
    if (!subject.dataset) {
      how.pin_memory = std::vector{subject.options.pin_memory == true};
      return detail::tune_loader(subject.make, subject.options, how);
    }
    const ReleasedGil released;
    return tune(*subject.dataset, subject.options, how);
  }();
  nb::list rows;
  for (const TuneRow& row : result.rows) {
    const nb::object median =
        row.trials.empty() ? nb::none() : nb::object(figures_of(row.median(), subject.audience));
    rows.append(nb::make_tuple(settings_of(row), median));
  }
  return nb::make_tuple(rows, result.recommended, detail::text_for(result, subject.audience),
                        detail::html_for(result, title, subject.audience));
}

}  // namespace

void bind_tuning(nb::module_& module) {
  module.def("bench", &bench_subject);
  module.def("tune", &tune_subject);
}

}  // namespace pinfeed::python
