#include <pinfeed/tune.hpp>

#include <optional>

#include <pinfeed/detail/atomic_file.hpp>

#include "command.hpp"
#include "data_flags.hpp"
#include "loader_flags.hpp"
#include "measure_json.hpp"
#include "output.hpp"
#include "stand_in_step.hpp"

namespace pinfeed::cli {
namespace {

Json tune_row_json(const TuneRow& row) {
  const auto or_auto = [](auto setting) {
    return setting.is_automatic() ? Json("auto") : Json(setting.value_or({}));
  };
  Json trials = Json::array();
  for (const BenchResult& trial : row.trials) trials.push_back(bench_json(trial));
  const bool ran = !row.trials.empty();
  return {{"num_workers", or_auto(row.num_workers)},
          {"pin_memory", or_auto(row.pin_memory)},
          {"decode", decode_word(row.decode)},
          {"samples_per_second", ran ? Json(row.median().samples_per_second()) : Json()},
          {"wait_fraction", ran ? Json(row.median().wait_fraction()) : Json()},
          {"error", ran ? Json() : Json(row.error)},
          {"trials", trials}};
}

Json tune_json(const TuneResult& result) {
  Json rows = Json::array();
  for (const TuneRow& row : result.rows) rows.push_back(tune_row_json(row));
  const auto summary = [&](std::size_t i) {
    Json row = rows[i];
    row.erase("trials");
    row.erase("error");
    return row;
  };
  return {{"recommended", summary(result.recommended)},
          {"fastest", summary(result.fastest)},
          {"rows", rows}};
}

std::vector<int> parse_worker_counts(const std::string& text) {
  std::vector<int> counts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    counts.push_back(parse_number<int>(text.substr(start, end - start)));
    start = end + 1;
  }
  return counts;
}

class TuneCommand final : public Command {
 public:
  std::string summary() const override {
    return "Try num_workers x pin_memory x decode, and recommend settings";
  }

  void declare(Flags& flags) override {
    step_.declare(flags);
    flags.text("--html", "FILE", page_, "Write a page of plots");
    flags.custom(
        "--workers", "N,N,...",
        [this](const std::string& text) { how_.num_workers = parse_worker_counts(text); },
        "The worker counts to try");
    flags.number("--seconds", seconds_, "The timed part of one trial", 0.001);
    flags.number("--warm-up", warm_up_, "Seconds before it");
    flags.number("--rounds", how_.rounds, "Trials of the best rows", 1);
    flags.json(json_);
    data_.declare(flags);
    data_.declare_transform(flags);
    loader_.declare(flags);
  }

  ExitCode run() override {
    settle();
    for (const std::string& input : data_.paths) refuse_to_overwrite(input, page_);
    const Data data = data_.open();
    const AnyDataset dataset = dataset_of(data);
    loader_.options = data_.with_order(loader_.options, data);
    std::optional<storage::AtomicFile> page;
    if (!page_.empty()) page.emplace(page_);
    const TuneResult result = measure(dataset);
    if (json_) {
      print_json(tune_json(result));
    } else {
      print(to_text(result));
    }
    if (page) {
      page->write(to_html(result, "pinfeed tune: " + data_.paths.front()));
      page->commit();
      tell("wrote " + page_);
    }
    return kDone;
  }

 private:
  /// A setting that the command line gives is not varied.
  void settle() {
    const LoaderOptions& given = loader_.options;
    if (loader_.epochs > 0) tell("a trial lasts --seconds, so --epochs has no effect");
    if (!given.num_workers.is_automatic())
      how_.num_workers.push_back(given.num_workers.value_or(0));
    if (!given.pin_memory.is_automatic()) how_.pin_memory = {given.pin_memory == true};
    if (given.decode != Decode::automatic) how_.decode = {given.decode};
    how_.step = step_.make();
    how_.duration = std::chrono::duration<double>(seconds_);
    how_.warm_up = std::chrono::duration<double>(warm_up_);
  }

  TuneResult measure(const AnyDataset& dataset) const {
    Progress progress("trials");
    TuneOptions how = how_;
    how.on_progress = [&](std::size_t done, std::size_t total) { progress.update(done, total); };
    return tune(dataset, loader_.options, how);
  }

  DataFlags data_;
  LoaderFlags loader_{.epochs = 0};
  StandInStep step_;
  TuneOptions how_;
  double seconds_ = how_.duration.count();
  double warm_up_ = how_.warm_up.count();
  std::string page_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_tune_command() { return std::make_unique<TuneCommand>(); }

}  // namespace pinfeed::cli
