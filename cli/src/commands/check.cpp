#include <fmt/core.h>

#include <algorithm>

#include <pinfeed/detail/text.hpp>

#include "command.hpp"
#include "data_flags.hpp"
#include "json.hpp"
#include "output.hpp"

namespace pinfeed::cli {
namespace {

/// Reads the members that the first sample has from every sample.
std::vector<vision::Unreadable> check_members(const TarIndex& index, Progress& progress) {
  const std::vector<TarMember> wanted = index.members(0);
  std::vector<vision::Unreadable> unreadable;
  std::vector<std::byte> bytes;
  for (std::size_t sample = 0; sample < index.size(); ++sample) {
    try {
      for (const TarMember& like : wanted) {
        const TarMember member = index.at(sample, like.extension);
        if (const std::size_t limit = MemberField().max_bytes; member.size_bytes > limit) {
          throw SampleError(fmt::format("its {} is over the limit of {}.", member.extension,
                                        detail::format_bytes(limit)));
        }
        bytes.resize(member.size_bytes);
        index.read(member, bytes);
      }
    } catch (const SampleError& error) {
      unreadable.push_back({sample, index.describe(sample), error.what()});
    }
    progress.update(sample + 1, index.size());
  }
  return unreadable;
}

std::string as_one_line(std::string text) {
  for (auto at = text.find("\n  "); at != std::string::npos; at = text.find("\n  ", at)) {
    text.replace(at, 3, " ");
  }
  return text;
}

const TarIndex* shards_of(const Data& data) {
  if (const auto* images = std::get_if<vision::ImageShards>(&data)) return &images->shards();
  if (const auto* videos = std::get_if<video::VideoFolder>(&data)) return videos->shards();
  const auto* raw = std::get_if<RawShards>(&data);
  return raw != nullptr ? &raw->index : nullptr;
}

Json unreadable_json(const Data& data, const vision::Unreadable& sample) {
  Json entry{{"index", sample.index}};
  set_path(entry, "path", sample.name);
  if (const TarIndex* shards = shards_of(data)) {
    // The name is "SHARD: KEY", and either may hold a colon itself.
    const std::string key(shards->key(sample.index));
    set_path(entry, "shard", sample.name.substr(0, sample.name.size() - key.size() - 2));
    set_path(entry, "key", key);
  }
  entry["reason"] = sample.reason;
  return entry;
}

class CheckCommand final : public Command {
 public:
  std::string summary() const override { return "List every file that cannot be read, and why"; }

  void declare(Flags& flags) override {
    const auto take_threads = [this](const std::string& text) {
      threads_ = text == "auto" ? 0 : std::max(parse_number<int>(text), 1);
    };
    flags.custom("--num-workers", "N|auto", take_threads, "Threads that decode").default_text =
        "auto";
    flags.json(json_);
    data_.declare(flags);
  }

  ExitCode run() override {
    // Each video is checked whole, and counts once.
    data_.clips.clips_per_video = 1;
    const Data data = data_.open();
    const std::size_t samples = dataset_of(data).size();
    const std::vector<vision::Unreadable> unreadable = find_unreadable(data);
    if (json_) {
      Json files = Json::array();
      for (const vision::Unreadable& sample : unreadable) {
        files.push_back(unreadable_json(data, sample));
      }
      print_json({{"samples", samples}, {"unreadable", files}});
    } else {
      for (const auto& [index, name, reason] : unreadable) {
        print(fmt::format("{}: {}", detail::printable(name), as_one_line(reason)));
      }
    }
    tell(unreadable.empty()
             ? fmt::format("all {} samples can be read.", samples)
             : fmt::format("{} of {} samples cannot be read. Mend or remove them, or load with "
                           "--on-error skip.",
                           unreadable.size(), samples));
    return unreadable.empty() ? kDone : kFailed;
  }

 private:
  std::vector<vision::Unreadable> find_unreadable(const Data& data) const {
    Progress progress("checking");
    const vision::CheckOptions options{
        threads_, [&](std::size_t done, std::size_t total) { progress.update(done, total); }};
    if (const auto* folder = std::get_if<vision::ImageFolder>(&data))
      return check(*folder, options);
    if (const auto* shards = std::get_if<vision::ImageShards>(&data))
      return check(*shards, options);
    if (const auto* annotated = std::get_if<vision::AnnotatedImages>(&data))
      return check(*annotated, options);
    if (const auto* videos = std::get_if<video::VideoFolder>(&data)) return videos->check(options);
    if (const auto* raw = std::get_if<RawShards>(&data)) return check_members(raw->index, progress);
    // Opening an array has checked its header and its length, and any bytes are valid numbers.
    return {};
  }

  DataFlags data_;
  int threads_ = 0;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<CheckCommand>(); }

}  // namespace pinfeed::cli
