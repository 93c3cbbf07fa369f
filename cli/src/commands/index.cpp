#include <fmt/core.h>

#include "command.hpp"
#include "data_flags.hpp"
#include "json.hpp"
#include "output.hpp"

namespace pinfeed::cli {
namespace {

class IndexCommand final : public Command {
 public:
  std::string summary() const override {
    return "Save the listing of a folder, a list or shards, to use as DATA without a scan";
  }

  void declare(Flags& flags) override {
    flags.text("--out", "FILE", file_, "The index to write").is_required = true;
    flags.json(json_);
    data_.declare(flags);
  }

  ExitCode run() override {
    for (const std::string& input : data_.paths) refuse_to_overwrite(input, file_);
    protect_other_file();
    const Data data = data_.open();
    std::vector<std::string> classes;
    if (const auto* folder = std::get_if<vision::ImageFolder>(&data)) {
      folder->files().save(file_);
      classes = folder->classes();
    } else if (const auto* shards = std::get_if<vision::ImageShards>(&data)) {
      shards->shards().save(file_);
    } else if (const auto* videos = std::get_if<video::VideoFolder>(&data)) {
      videos->files() != nullptr ? videos->files()->save(file_) : videos->shards()->save(file_);
      if (videos->files() != nullptr) classes = videos->files()->classes();
    } else if (const auto* raw = std::get_if<RawShards>(&data)) {
      raw->index.save(file_);
    } else if (std::holds_alternative<vision::AnnotatedImages>(data)) {
      throw UsageError("an index holds no annotations, so leave out --masks and --coco");
    } else {
      throw UsageError("arrays and token files open at once, and have no index");
    }
    const std::size_t samples = dataset_of(data).size();
    if (json_) {
      print_json({{"samples", samples}, {"classes", classes}});
    } else {
      tell(fmt::format("indexed {} samples in {}.", samples, file_));
    }
    return kDone;
  }

 private:
  /// It may be one of the files that DATA stands for.
  void protect_other_file() const {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(file_, ignored) ||
        std::filesystem::is_empty(file_, ignored)) {
      return;
    }
    const Format format = format_of_file(file_);
    if (format == Format::saved_list || format == Format::saved_shards) return;
    throw UsageError(fmt::format("the output would replace {}, which is not an index", file_));
  }

  DataFlags data_;
  std::string file_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_index_command() { return std::make_unique<IndexCommand>(); }

}  // namespace pinfeed::cli
