#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <limits>
#include <map>
#include <optional>

#include <pinfeed/data_loader.hpp>
#include <pinfeed/detail/atomic_file.hpp>
#include <pinfeed/detail/text.hpp>

#include "command.hpp"
#include "data_flags.hpp"
#include "json.hpp"
#include "loader_flags.hpp"
#include "npy_writer.hpp"
#include "output.hpp"

namespace pinfeed::cli {
namespace {

/// A field's name may come from a tar file.
std::string dump_file_name(const std::string& field) {
  std::string name = detail::printable(field);
  std::ranges::replace(name, '/', '_');
  return name + ".npy";
}

/// Joins batches into one file a field. The offsets of a packed field count from its file's start.
class BatchFiles {
 public:
  BatchFiles(const std::filesystem::path& folder, const Schema& schema) {
    if (std::error_code error; !std::filesystem::create_directories(folder, error) && error) {
      throw Error(fmt::format("cannot make the folder {}: {}.", folder.native(), error.message()));
    }
    for (const Field& field : schema) {
      if (field.is_variable()) packed_totals_[field.name + "_offsets"] = 0;
    }
    for (const Field& field : schema) {
      const Shape row(field.shape.begin() + (field.is_variable() ? 1 : 0), field.shape.end());
      writers_.try_emplace(field.name, folder / dump_file_name(field.name), field.dtype, row);
    }
    for (const auto& [name, zero] : packed_totals_) {
      writers_.at(name).append(std::as_bytes(std::span(&zero, 1)), 1);
    }
  }

  void append(const Batch& batch) {
    for (const Tensor& tensor : batch.fields()) {
      NpyWriter& writer = writers_.at(tensor.name());
      if (const auto total = packed_totals_.find(tensor.name()); total != packed_totals_.end()) {
        append_offsets(tensor, total->second, writer);
        continue;
      }
      buffer_.resize(std::max(buffer_.size(), tensor.size_bytes()));
      const std::span<std::byte> bytes = std::span(buffer_).first(tensor.size_bytes());
      tensor.copy_to_host(bytes);
      writer.append(bytes, static_cast<std::size_t>(tensor.shape().front()));
    }
  }

  void commit() {
    for (auto& [name, writer] : writers_) writer.commit();
  }

 private:
  static void append_offsets(const Tensor& tensor, std::int64_t& total, NpyWriter& writer) {
    std::vector<std::int64_t> offsets(tensor.element_count());
    tensor.copy_to_host(std::as_writable_bytes(std::span(offsets)));
    for (std::int64_t& offset : offsets) offset += total;
    total = offsets.back();
    writer.append(std::as_bytes(std::span(offsets).subspan(1)), offsets.size() - 1);
  }

  std::map<std::string, NpyWriter> writers_;
  std::map<std::string, std::int64_t> packed_totals_;
  std::vector<std::byte> buffer_;
};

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
    const Data data = data_.open();
    DataLoader loader(dataset_of(data), loader_.options);
    if (!state_to_load_.empty()) loader.load_state(state);
    protect_inputs(data, loader.schema());

    BatchFiles files(folder_, loader.schema());
    std::optional<storage::AtomicFile> state_file;
    if (!state_to_save_.empty()) state_file.emplace(state_to_save_);
    deliver(loader, files);
    files.commit();
    if (state_file) {
      state_file->write(loader.state() + '\n');
      state_file->commit();
    }
    report(loader.schema());
    tell_of_other_arrays(loader.schema());
    return kDone;
  }

 private:
  void protect_inputs(const Data& data, const Schema& schema) const {
    for (const std::string& input : data_.paths) refuse_to_overwrite(input, state_to_save_);
    refuse_to_overwrite(data_.annotations.coco, state_to_save_);
    const auto* arrays = std::get_if<Arrays>(&data);
    if (arrays == nullptr) return;
    for (const std::filesystem::path& input : arrays->files) {
      for (const Field& field : schema) {
        refuse_to_overwrite(input, std::filesystem::path(folder_) / dump_file_name(field.name));
      }
    }
  }

  void deliver(DataLoader& loader, BatchFiles& files) {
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

  /// Such as the views of an earlier dump, whose rows are not this one's.
  void tell_of_other_arrays(const Schema& schema) const {
    std::string others;
    for (const std::string& path : FolderContents(folder_).arrays) {
      const std::string name = std::filesystem::path(path).filename();
      const auto is_its_file = [&](const Field& field) {
        return dump_file_name(field.name) == name;
      };
      if (std::ranges::none_of(schema, is_its_file))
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
