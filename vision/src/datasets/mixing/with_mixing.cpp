#include <algorithm>
#include <optional>
#include <utility>

#include <pinfeed/detail/dataset_wrapper.hpp>
#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/vision/mixing.hpp>

#include "datasets/mixing/mix_stage.hpp"

namespace pinfeed::vision {
namespace {

/// Both keep a row's elements within 32 bits.
constexpr std::int64_t kMostMixedClasses = std::int64_t{1} << 24;
constexpr std::int64_t kMostMixedElements = std::int64_t{1} << 30;

void check_mixing(const Mixing& mixing) {
  const auto check = [](const char* name, double value, double most) {
    if (value >= 0 && value <= most) return;
    pinfeed::detail::fail("with_mixing: {} is {}. Use a number from 0 to {}.", name, value, most);
  };
  check("mixup_alpha", mixing.mixup_alpha, 1e6);
  check("cutmix_alpha", mixing.cutmix_alpha, 1e6);
  check("label_smoothing", mixing.label_smoothing, 1);
  check(pinfeed::detail::spelled({"probability", "p"}), mixing.probability, 1);
  check(pinfeed::detail::spelled({"switch_probability", "switch_p"}), mixing.switch_probability, 1);
  if (mixing.mixup_alpha == 0 && mixing.cutmix_alpha == 0) {
    pinfeed::detail::fail(
        "with_mixing: mixup_alpha and cutmix_alpha are both 0. Set one or both, as to 0.8 and 1.");
  }
  if (mixing.classes < 1 || mixing.classes > kMostMixedClasses) {
    pinfeed::detail::fail("with_mixing: classes is {}. Give the number of classes, from 1 to {}.",
                          mixing.classes, kMostMixedClasses);
  }
}

const Field& field_to_mix(const Schema& schema, const std::string& name, const char* option) {
  const auto found = std::ranges::find(schema, name, &Field::name);
  if (found != schema.end()) return *found;
  pinfeed::detail::fail(
      "with_mixing: the data set has no field \"{}\". If it has another name, set {}.", name,
      option);
}

/// The fields after the stages of the data set inside.
Schema staged_schema(const sources::DatasetWrapper& dataset) {
  Schema schema = dataset.schema();
  for (const DeviceStage& stage : dataset.device_stages()) {
    // In front, where they hide the fields that they replace.
    schema.insert(schema.begin(), stage.outputs.begin(), stage.outputs.end());
  }
  return schema;
}

void check_image_to_mix(const Field& image, bool is_rounded_here) {
  const bool is_half = image.dtype == DType::float16 || image.dtype == DType::bfloat16;
  if (image.dtype != DType::float32 && !(is_half && is_rounded_here)) {
    pinfeed::detail::fail(
        "with_mixing: the field \"{}\" is {}. Make it float32, or in a Transform also float16 or "
        "bfloat16.",
        image.name, name_of(image.dtype));
  }
  double elements = 1;
  for (const std::int64_t side : image.shape) elements *= std::max(static_cast<double>(side), 0.0);
  const bool has_sides = image.shape.size() == 3 || image.shape.size() == 4;
  if (!has_sides || elements < 1 || elements > kMostMixedElements) {
    pinfeed::detail::fail(
        "with_mixing: the field \"{}\" is no image. It needs the fixed shape [channels, height, "
        "width], or with frames before that, and 1 to {} elements.",
        image.name, kMostMixedElements);
  }
}

/// By the names that AnnotationFields gives them.
void refuse_annotations(const Schema& schema, const std::string& image_field) {
  const std::string prefix = image_field + "_";
  for (const Field& field : schema) {
    const std::string kind = field.name.substr(field.name.starts_with(prefix) ? prefix.size() : 0);
    if (kind != "mask" && kind != "boxes" && kind != "keypoints") continue;
    pinfeed::detail::fail(
        "with_mixing: the field \"{}\" would not fit a mixed image, since masks, boxes and "
        "keypoints "
        "are not mixed.\n  Use a data set without them, or mix the batch in your loop.",
        field.name);
  }
}

class MixedDataset : public sources::DatasetWrapper {
 public:
  MixedDataset(AnyDataset inner, Mixing mixing)
      : DatasetWrapper(std::move(inner)), mixing_(std::move(mixing)) {}

  void prepare(const LoaderInfo& loader) {
    LoaderInfo asking = loader;
    asking.wants_float32 = [this](const Field& field, bool channels_last) {
      if (field.name != mixing_.image_field) return false;
      take_image({field, channels_last});
      return true;
    };
    DatasetWrapper::prepare(asking);

    const Schema staged = staged_schema(*this);
    refuse_annotations(staged, mixing_.image_field);
    const Field& image = field_to_mix(staged, mixing_.image_field, "image_field");
    check_image_to_mix(image, false);
    if (!image_) image_ = {image};
    // A stage in between may have resized it.
    image_->field.shape = image.shape;

    const Schema written = schema();
    for (const Schema* fields : {&written, &staged}) {
      const Field& label = field_to_mix(*fields, mixing_.label_field, "label_field");
      if (label.dtype == DType::int64 && label.shape.empty()) continue;
      pinfeed::detail::fail(
          "with_mixing: the field \"{}\" must be one int64, but is {} with {} dimensions.",
          label.name, name_of(label.dtype), label.shape.size());
    }
  }

  std::vector<DeviceStage> device_stages() const {
    std::vector<DeviceStage> stages = DatasetWrapper::device_stages();
    if (image_) stages.push_back(detail::mix_stage(mixing_, *image_));
    return stages;
  }

  void get(std::size_t index, Sample& out) const {
    DatasetWrapper::get(index, out);
    check_label(index, out);
  }

  void get_batch(std::span<const std::size_t> indices, std::span<Sample> out) const {
    DatasetWrapper::get_batch(indices, out);
    for (std::size_t i = 0; i < out.size(); ++i) check_label(indices[i], out[i]);
  }

 private:
  /// Each part of a concatenation calls this.
  void take_image(const detail::MixedImage& image) {
    check_image_to_mix(image.field, true);
    if (image_ && *image_ != image) {
      pinfeed::detail::fail(
          "with_mixing: the data sets' fields \"{}\" differ in dtype, size or layout. Give their "
          "transforms the same.",
          image.field.name);
    }
    image_ = image;
  }

  /// In the worker, where the sample can still be skipped.
  void check_label(std::size_t index, Sample& sample) const {
    const std::int64_t label = sample.field<std::int64_t>(mixing_.label_field)[0];
    if (label >= 0 && label < mixing_.classes) return;
    const std::string name = describe(index);
    pinfeed::detail::fail<SampleError>(
        "{}: the label is {}, but with_mixing has classes = {}, so labels go from 0 to {}.",
        name.empty() ? "sample " + std::to_string(index) : name, label, mixing_.classes,
        mixing_.classes - 1);
  }

  Mixing mixing_;
  /// Known after prepare().
  std::optional<detail::MixedImage> image_;
};

}  // namespace

AnyDataset with_mixing(AnyDataset dataset, Mixing mixing) {
  check_mixing(mixing);
  return MixedDataset(std::move(dataset), std::move(mixing));
}

}  // namespace pinfeed::vision
