#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <limits>
#include <optional>

#include <pinfeed/data_loader.hpp>
#include <pinfeed/detail/atomic_file.hpp>
#include <pinfeed/detail/text.hpp>

#include "command.hpp"
#include "data_flags.hpp"
#include "dump_folder.hpp"
#include "json.hpp"
#include "loader_flags.hpp"
#include "output.hpp"

namespace pinfeed::cli {
namespace {

std::string read_state_file(const std::string& path) {
  constexpr std::size_t kMostBytes = std::size_t{1} << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text(kMostBytes + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (file.good()) throw Error(fmt::format("{} has over 1 MiB, so it is no saved state.", path));
  if (!file.eof()) throw Error(fmt::format("cannot read {}: {}.", path, detail::errno_text(errno)));
  text.resize(static_cast<std::size_t>(file.gcount()));
  return text;
}

std::vector<std::filesystem::path> array_files(const Data& data) {
  const auto* arrays = std::get_if<Arrays>(&data);
  return arrays != nullptr ? arrays->files : std::vector<std::filesystem::path>();
}

class DumpCommand final : public Command {
 public:
  std::string summary() const override {
    return "Write what the loader delivers, in order, as one .npy file a field";
  }

  void declare(Flags& flags) override {
    flags.text("--out", "DIR", folder_, "Gets FIELD.npy and index.npy").is_required = true;
    flags.number("--max-batches", max_batches_, "Stop after this many").default_text = "all";
    flags.text("--save-state", "FILE", state_to_save_, "Save the place where it stops");
    flags.text("--resume", "FILE", state_to_load_, "Go on from a saved place");
    flags.toggle("--geometry", data_.record_geometry, "Add each image's crop and flip");
    flags.json(json_);
    data_.declare(flags);
    data_.declare_transform(flags);
    loader_.declare(flags);
  }

  ExitCode run() override {
    using vision::detail::NamedRecipe;
    if (data_.record_geometry &&
        (data_.recipe == NamedRecipe::randaugment || data_.recipe == NamedRecipe::timm)) {
      throw UsageError(
          "--geometry tells a crop and a flip, and this --transform also rotates and shears");
    }
    const std::string state = state_to_load_.empty() ? "" : read_state_file(state_to_load_);
    data_.as_list = true;
    const Data data = data_.open();
    DataLoader loader(dataset_of(data), data_.with_order(loader_.options, data));
    if (!state_to_load_.empty()) loader.load_state(state);
    protect_files(data, loader.schema());

    DumpFolder files(folder_, loader.schema());
    std::optional<storage::AtomicFile> state_file;
    if (!state_to_save_.empty()) state_file.emplace(state_to_save_);
    deliver(loader, files);
    if (state_file) state_file->write(loader.state() + '\n');
    const std::vector<std::string> others =
        files.commit(array_files(data), state_file ? &*state_file : nullptr);
    report(loader.schema());
    tell_of_other_arrays(others);
    return kDone;
  }

 private:
  void protect_files(const Data& data, const Schema& schema) const {
    for (const std::string& input : data_.paths) refuse_to_overwrite(input, state_to_save_);
    refuse_to_overwrite(data_.annotations.coco, state_to_save_);
    const auto place = [](const std::filesystem::path& file) {
      return weakly_canonical(absolute(file));
    };
    const std::vector<std::filesystem::path> inputs = array_files(data);
    for (const Field& field : schema) {
      const auto output = std::filesystem::path(folder_) / dump_file_name(field.name);
      for (const auto& input : inputs) refuse_to_overwrite(input, output);
      if (!state_to_save_.empty() && place(state_to_save_) == place(output)) {
        throw UsageError(fmt::format("--save-state would replace the dump's {}", output.native()));
      }
    }
  }

  void deliver(DataLoader& loader, DumpFolder& files) {
    const std::int64_t first = loader.current_epoch();
    const auto epochs = static_cast<std::size_t>(std::max<std::int64_t>(loader_.epochs - first, 0));
    Progress progress("batches");
    for (std::int64_t number = first; number < loader_.epochs && batches_ < max_batches_;
         ++number) {
      for (const Batch& batch : loader.epoch(number)) {
        files.append(batch);
        samples_ += batch.size();
        skipped_ += batch.skipped_rows().size();
        progress.update(++batches_, std::min(max_batches_, epochs * loader.size()));
        if (batches_ == max_batches_) break;
      }
    }
  }

  void tell_of_other_arrays(const std::vector<std::string>& names) const {
    std::string others;
    for (const std::string& name : names) {
      others += (others.empty() ? "" : ", ") + detail::printable(name);
    }
    if (!others.empty())
      tell(fmt::format("{} also holds files that this dump did not write: {}.", folder_, others));
  }

  void report(const Schema& schema) const {
    if (!json_) {
      tell(fmt::format("wrote {} samples in {} batches to {}{}.", samples_, batches_, folder_,
                       skipped_ > 0 ? fmt::format(", {} of them substitutes", skipped_) : ""));
      return;
    }
    std::vector<std::string> files;
    for (const Field& field : schema) files.push_back(dump_file_name(field.name));
    print_json({{"samples", samples_},
                {"batches", batches_},
                {"skipped_samples", skipped_},
                {"files", files}});
  }

  DataFlags data_;
  LoaderFlags loader_;
  std::string folder_;
  std::size_t max_batches_ = std::numeric_limits<std::size_t>::max();
  std::string state_to_save_;
  std::string state_to_load_;
  bool json_ = false;

  std::size_t batches_ = 0;
  std::size_t samples_ = 0;
  std::size_t skipped_ = 0;
};

}  // namespace

std::unique_ptr<Command> make_dump_command() { return std::make_unique<DumpCommand>(); }

}  // namespace pinfeed::cli
