#include <pinfeed/bench.hpp>

#include "command.hpp"
#include "data_flags.hpp"
#include "loader_flags.hpp"
#include "measure_json.hpp"
#include "output.hpp"
#include "stand_in_step.hpp"

namespace pinfeed::cli {
namespace {

class BenchCommand final : public Command {
 public:
  std::string summary() const override {
    return "Measure the loader's speed, and say what limits it";
  }

  void declare(Flags& flags) override {
    step_.declare(flags);
    flags.number("--seconds", seconds_, "The timed part, unless --epochs is given", 0.001);
    flags.number("--warm-up", warm_up_, "Seconds before it");
    flags.text("--trace", "FILE", loader_.options.trace_file, "Write a timeline for Perfetto");
    flags.json(json_);
    data_.declare(flags);
    data_.declare_transform(flags);
    loader_.declare(flags);
  }

  ExitCode run() override {
    for (const std::string& input : data_.paths)
      refuse_to_overwrite(input, loader_.options.trace_file);
    const BenchResult result = measure();
    if (json_) {
      print_json(bench_json(result));
    } else {
      print(to_text(result));
    }
    return kDone;
  }

 private:
  BenchResult measure() const {
    const Data data = data_.open();
    Progress progress("measuring");
    const auto show = [&](double done) {
      progress.update(static_cast<std::size_t>(100 * done), 100);
    };
    return bench(dataset_of(data), data_.with_order(loader_.options, data),
                 {.step = step_.make(),
                  .duration = std::chrono::duration<double>(seconds_),
                  .warm_up = std::chrono::duration<double>(warm_up_),
                  .epochs = loader_.epochs,
                  .on_progress = show});
  }

  DataFlags data_;
  LoaderFlags loader_{.epochs = 0};
  StandInStep step_;
  double seconds_ = BenchOptions().duration.count();
  double warm_up_ = BenchOptions().warm_up.count();
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace pinfeed::cli
