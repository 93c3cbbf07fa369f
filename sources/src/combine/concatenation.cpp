#include <algorithm>
#include <map>
#include <utility>

#include <pinfeed/combine.hpp>

#include <pinfeed/detail/accents.hpp>
#include <pinfeed/detail/fingerprint.hpp>
#include "messages.hpp"

namespace pinfeed {
namespace {

std::string fields_in_words(const Schema& schema) {
  std::vector<std::string> fields;
  for (const Field& field : schema) {
    std::vector<std::string> sizes;
    for (const std::int64_t size : field.shape) {
      sizes.push_back(size == variable ? "variable" : std::to_string(size));
    }
    fields.push_back(
        fmt::format("{} {}[{}]", field.name, name_of(field.dtype), sources::listed(sizes)));
    if (!field.is_variable()) continue;
    fields.back() += field.collate == Collate::pack ? " packed"
                     : field.collate == Collate::list
                         ? " as a list"
                         : fmt::format(" padded with {}", field.pad_value);
  }
  return sources::listed(fields);
}

std::vector<std::string> stage_names_of(const AnyDataset& dataset) {
  std::vector<std::string> names;
  for (const DeviceStage& stage : dataset.device_stages()) names.push_back(stage.name);
  return names;
}

void refuse_if_labels_disagree(const std::vector<AnyDataset>& parts) {
  struct Use {
    std::size_t part;
    std::int64_t label;
    std::string name;
  };
  std::map<std::int64_t, Use> by_label;
  std::map<std::string, Use> by_name;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    for (const auto& [label, spelling] : parts[part].label_names()) {
      const Use use{part, label, sources::with_joined_accents(spelling)};
      const auto [same_label, is_new_label] = by_label.try_emplace(label, use);
      const Use& earlier =
          is_new_label ? by_name.try_emplace(use.name, use).first->second : same_label->second;
      if (earlier.part == part || (earlier.label == label && earlier.name == use.name)) continue;
      sources::fail(
          "the concatenated data sets number their classes differently: {} has the label {} in "
          "data set {}, and {} has the label {} in data set {}.\n"
          "  Open each folder and list with the same {}.",
          sources::excerpt(earlier.name), earlier.label, earlier.part, sources::excerpt(use.name),
          label, part, sources::option("classes"));
    }
  }
}

class Concatenation {
 public:
  explicit Concatenation(std::vector<AnyDataset> parts) : parts_(std::move(parts)) {
    for (const AnyDataset& part : parts_) starts_.push_back(starts_.back() + part.size());
  }

  std::size_t size() const { return starts_.back(); }

  // Compared here and not on construction, since prepare() may change fields and stages.
  Schema schema() const {
    Schema first = parts_.front().schema();
    const std::vector<std::string> stages = stage_names_of(parts_.front());
    for (std::size_t i = 1; i < parts_.size(); ++i) {
      if (const Schema other = parts_[i].schema(); other != first) {
        fail_to_join(i, "fields", fields_in_words(first), fields_in_words(other));
      }
      if (const auto other = stage_names_of(parts_[i]); other != stages) {
        fail_to_join(i, "device stages", sources::listed(stages), sources::listed(other));
      }
    }
    return first;
  }

  std::vector<DeviceStage> device_stages() const { return parts_.front().device_stages(); }

  void get(std::size_t index, Sample& out) const {
    const std::size_t part = part_of(index);
    parts_[part].get(index - starts_[part], out);
  }

  bool has_get_batch() const { return std::ranges::any_of(parts_, &AnyDataset::has_get_batch); }

  /// Each part gets all of its rows in one call, however a shuffle has mixed them.
  void get_batch(std::span<const std::size_t> indices, std::span<Sample> out) const {
    std::vector<std::pair<std::size_t, std::size_t>> rows_by_part(indices.size());
    for (std::size_t row = 0; row < indices.size(); ++row) {
      rows_by_part[row] = {part_of(indices[row]), row};
    }
    std::ranges::sort(rows_by_part);
    std::vector<std::size_t> inner_indices;
    std::vector<Sample> samples;
    for (std::size_t i = 0; i < rows_by_part.size(); ++i) {
      const auto [part, row] = rows_by_part[i];
      inner_indices.push_back(indices[row] - starts_[part]);
      samples.push_back(out[row]);
      if (i + 1 < rows_by_part.size() && rows_by_part[i + 1].first == part) continue;
      parts_[part].get_batch(inner_indices, samples);
      inner_indices.clear();
      samples.clear();
    }
  }

  void prepare(const LoaderInfo& loader) {
    for (AnyDataset& part : parts_) part.prepare(loader);
  }

  bool has_init_worker() const { return std::ranges::any_of(parts_, &AnyDataset::has_init_worker); }

  void init_worker(const WorkerInfo& worker) {
    for (AnyDataset& part : parts_) part.init_worker(worker);
  }

  void will_need(std::size_t index) const {
    const std::size_t part = part_of(index);
    parts_[part].will_need(index - starts_[part]);
  }

  void locate(std::size_t index, ByteRanges& ranges) const {
    const std::size_t part = part_of(index);
    parts_[part].locate(index - starts_[part], ranges);
  }

  bool is_remote() const { return std::ranges::any_of(parts_, &AnyDataset::is_remote); }

  std::string describe(std::size_t index) const {
    const std::size_t part = part_of(index);
    return parts_[part].describe(index - starts_[part]);
  }

  std::uint64_t fingerprint() const {
    detail::Fingerprint hash;
    for (const AnyDataset& part : parts_) hash.add(part.size()).add(part.fingerprint());
    return hash.value();
  }

  std::uint64_t content_fingerprint(std::size_t reads) const {
    std::uint64_t result = 0;
    for (const AnyDataset& part : parts_) {
      const std::uint64_t own =
          part.content_fingerprint(std::max<std::size_t>(reads / parts_.size(), 1));
      if (own != 0) result = detail::Fingerprint().add(result).add(own).value();
    }
    return result;
  }

  LabelNames label_names() const {
    LabelNames names;
    for (const AnyDataset& part : parts_) names.merge(part.label_names());
    return names;
  }

 private:
  std::size_t part_of(std::size_t index) const {
    sources::check_index(index, size());
    return static_cast<std::size_t>(std::ranges::upper_bound(starts_, index) - starts_.begin()) - 1;
  }

  [[noreturn]] static void fail_to_join(std::size_t part, std::string_view what,
                                        const std::string& first, const std::string& other) {
    sources::fail(
        "data sets 0 and {} cannot be concatenated, since their {} differ.\n  0: {}\n  {}: {}",
        part, what, first.empty() ? "none" : first, part, other.empty() ? "none" : other);
  }

  std::vector<AnyDataset> parts_;
  std::vector<std::size_t> starts_{0};
};

}  // namespace

AnyDataset concatenate(std::vector<AnyDataset> datasets) {
  if (datasets.empty()) sources::fail("there are no data sets to concatenate.");
  refuse_if_labels_disagree(datasets);
  return Concatenation(std::move(datasets));
}

}  // namespace pinfeed
