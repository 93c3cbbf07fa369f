#include "steps/timm_rand_augment.hpp"

#include <algorithm>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/text.hpp>

#include "steps/affine_maps.hpp"
#include "steps/draws.hpp"
#include "steps/pillow_gaussian_blur.hpp"

namespace pinfeed::vision::detail {
namespace timm {
namespace {

enum Kind {
  autocontrast,
  equalize,
  invert,
  rotate,
  posterize,
  solarize,
  solarize_add,
  color,
  contrast,
  brightness,
  sharpness,
  shear_x,
  shear_y,
  translate_x,
  translate_y,
  desaturate,
  blur
};

/// What a configuration chooses from, in timm's order. With weights, none is chosen twice.
struct Choices {
  std::string_view name;
  std::vector<Kind> kinds;
  std::vector<double> weights{};
};

const std::array<Choices, 4>& all_choices() {
  static const std::array<Choices, 4> all{
      {{"",
        {autocontrast, equalize, invert, rotate, posterize, solarize, solarize_add, color, contrast,
         brightness, sharpness, shear_x, shear_y, translate_x, translate_y}},
       {"t3a", {solarize, desaturate, blur}},
       {"t3aw",
        {solarize, desaturate, blur, rotate, shear_x, shear_y, posterize, autocontrast, color,
         sharpness, contrast, brightness, equalize, invert},
        {6, 6, 6, 3, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1}},
       {"tweights",
        {rotate, shear_x, shear_y, translate_x, translate_y, color, sharpness, autocontrast,
         solarize, solarize_add, contrast, brightness, equalize, posterize, invert},
        {3, 2, 2, 1, 1, 0.25, 0.25, 0.25, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05}}}};
  return all;
}

constexpr std::size_t kMaxLayers = 100;

struct Config {
  explicit Config(std::string_view text) {
    for (bool is_first = true; is_first || !text.empty(); is_first = false) {
      const std::string_view section = text.substr(0, text.find('-'));
      text.remove_prefix(std::min(section.size() + 1, text.size()));
      if (!(is_first ? section == "rand" : read(section))) unknown = unknown.value_or(section);
    }
  }

  /// Whether a higher magnitude always changes more. All the named choices are so.
  bool increases() const { return increasing != 0 || !choices->name.empty(); }

  double magnitude = 10;
  double deviation = 0;
  double most = 10;
  double layers = 2;
  double probability = 0.5;
  double increasing = 0;
  const Choices* choices = all_choices().data();
  /// The first section that means nothing.
  std::optional<std::string_view> unknown;

 private:
  bool read(std::string_view section) {
    for (const Choices& named : all_choices()) {
      if (section.empty() || section != named.name) continue;
      choices = &named;
      return true;
    }
    const std::string_view key = section.substr(0, section.find_first_of("0123456789"));
    const auto value = pinfeed::detail::parse_number<double>(section.substr(key.size()));
    for (const auto& [name, setting] : {std::pair{"m", &magnitude},
                                        {"mstd", &deviation},
                                        {"mmax", &most},
                                        {"n", &layers},
                                        {"p", &probability},
                                        {"inc", &increasing}}) {
      if (key != name || !value) continue;
      *setting = *value;
      return true;
    }
    return false;
  }
};

/// From 0 to 1, unless mmax allows more.
double draw_strength(const Config& config, Rng& rng) {
  double magnitude = config.magnitude;
  if (config.deviation > 100) {
    magnitude = rng.uniform(0, magnitude);
  } else if (config.deviation > 0) {
    magnitude += rng.normal() * config.deviation;
  }
  return std::clamp(magnitude, 0.0, config.most == 0 ? 10 : config.most) / 10;
}

void apply(Kind kind, const TimmRandAugment& step, const Config& config, Rng& rng,
           ViewDrawer& view) {
  const double strength = draw_strength(config, rng);
  const auto either_way = [&](double most) {
    return strength * (rng.uniform(0, 1) > 0.5 ? -most : most);
  };
  const auto factor = [&] {
    return static_cast<float>(config.increases() ? std::max(0.1, 1 + either_way(0.9))
                                                 : strength * 1.8 + 0.1);
  };
  const auto level_up_to = [&](int most) {
    const int level = static_cast<int>(strength * most);
    return std::clamp(config.increases() ? most - level : level, 0, 256);
  };
  const auto between = [&](double least, double most) {
    return std::min(least + (most - least) * strength, most);
  };
  const auto filter = [&] {
    if (step.interpolation) return *step.interpolation;
    return rng.below(2) == 0 ? Interpolation::bilinear : Interpolation::bicubic;
  };
  const auto warp = [&](const Affine& map) { view.warp(map, view.size(), filter(), step.fill); };
  switch (kind) {
    case autocontrast:
      return view.add(AutocontrastOp{});
    case equalize:
      return view.add(EqualizeOp{});
    case invert:
      return view.add(SolarizeOp{0});
    case rotate: {
      const double degrees = either_way(30);
      return rotate_view(view, degrees, filter(), step.fill);
    }
    case posterize:
      return view.add(PosterizeOp{std::min(level_up_to(4), 8)});
    case solarize:
      return view.add(SolarizeOp{level_up_to(256)});
    case solarize_add:
      return view.add(SolarizeAddOp{std::min(static_cast<int>(strength * 110), 128)});
    case color:
      return view.add(SaturationOp{factor()});
    case contrast:
      return view.add(ContrastOp{factor()});
    case brightness:
      return view.add(BrightnessOp{factor()});
    case sharpness:
      return view.add(SharpnessOp{factor()});
    case shear_x:
      return warp({1, either_way(0.3), 0, 0, 1, 0});
    case shear_y:
      return warp({1, 0, 0, either_way(0.3), 1, 0});
    case translate_x:
      return warp({1, 0, either_way(step.translate_pct) * view.size().width, 0, 1, 0});
    case translate_y:
      return warp({1, 0, 0, 0, 1, either_way(step.translate_pct) * view.size().height});
    case desaturate:
      return view.add(SaturationOp{static_cast<float>(1 - between(0.5, 1))});
    case blur:
      return Rules<PillowGaussianBlur>::blur(view, between(0.1, 2));
  }
}

}  // namespace
}  // namespace timm

void Rules<TimmRandAugment>::check(const TimmRandAugment& step, StepChecker& check) {
  const timm::Config config(step.config);
  if (config.unknown) {
    check.refuse_step(
        "config has the section \"{}\". It is \"rand\", and then any of m9, mstd0.5, mmax10, n2, "
        "p0.5, inc1, t3a, t3aw and tweights, each after a hyphen",
        pinfeed::detail::printable(*config.unknown));
  }
  const std::size_t weights = config.choices->weights.size();
  check.between("the n of config", config.layers, 0,
                static_cast<double>(weights > 0 ? weights : timm::kMaxLayers));
  if (config.layers != std::floor(config.layers))
    check.refuse_step("the n of config must be whole");
  check.between("the m of config", config.magnitude, 0, 1000);
  check.between("the mmax of config", config.most, 0, 1000);
  check.between("the p of config", config.probability, 0, 1);
  check.between("translate_pct", step.translate_pct, 0, 1);
  check.warp(step.interpolation.value_or(Interpolation::bicubic), step.fill);
}

void Rules<TimmRandAugment>::draw(const TimmRandAugment& step, ViewDrawer& view) {
  const timm::Config config(step.config);
  Rng rng = view.fork();
  std::vector<double> weights = config.choices->weights;
  std::array<timm::Kind, timm::kMaxLayers> room{};
  const std::span chosen = std::span(room).first(static_cast<std::size_t>(config.layers));
  for (timm::Kind& kind : chosen) {
    const std::size_t index =
        weights.empty() ? rng.below(config.choices->kinds.size()) : choose_by_weight(rng, weights);
    if (!weights.empty()) weights[index] = 0;
    kind = config.choices->kinds[index];
  }
  for (const timm::Kind kind : chosen) {
    if (config.probability == 1 || rng.uniform(0, 1) < config.probability)
      timm::apply(kind, step, config, rng, view);
  }
}

}  // namespace pinfeed::vision::detail
