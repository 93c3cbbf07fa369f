#include "settings.hpp"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstdlib>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>

namespace pinfeed {
namespace detail {
namespace {

constexpr std::size_t kLargestSettingMb = std::size_t{1} << 30;
constexpr std::size_t kLongestSettingsText = 4096;

/// A key's value, with what is needed to complain about it.
struct SettingValue {
  std::string_view key;
  std::string_view text;
  Device device;

  [[noreturn]] void refuse(std::string_view expected) const {
    throw Error(fmt::format("{} must be {}, and got \"{}\".", key, expected, printable(text)));
  }
  template <class Number>
  Number number(std::string_view part, std::string_view expected) const {
    const std::optional<Number> value = parse_number<Number>(part);
    if (!value) refuse(expected);
    return *value;
  }
  std::size_t megabytes() const { return number<std::size_t>(text, "a whole number of MiB"); }
  bool flag() const {
    const std::string word = ascii_lower(text);
    if (word != "true" && word != "false" && word != "1" && word != "0") refuse("True or False");
    return word == "true" || word == "1";
  }
  bool is_list() const { return text.starts_with('[') && text.ends_with(']'); }
};

/// The pairs of "a:1,b:[c:2,d:3]". Commas inside brackets do not divide.
std::vector<std::pair<std::string_view, std::string_view>> split_settings(std::string_view text) {
  std::vector<std::pair<std::string_view, std::string_view>> pairs;
  while (!text.empty()) {
    std::size_t end = text.find_first_of(",[");
    if (end != std::string_view::npos && text[end] == '[')
      end = text.find(',', text.find(']', end));
    const std::string_view item = trimmed(text.substr(0, end));
    text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
    if (item.empty()) continue;
    const std::size_t colon = item.find(':');
    if (colon == std::string_view::npos) {
      throw Error(fmt::format("\"{}\" is not of the form key:value, as in max_split_size_mb:128.",
                              printable(item)));
    }
    pairs.emplace_back(trimmed(item.substr(0, colon)), trimmed(item.substr(colon + 1)));
  }
  return pairs;
}

void require_fraction(double fraction) {
  if (fraction > 0 && fraction <= 1) return;
  throw Error(fmt::format("per_process_memory_fraction must be above 0 and at most 1, and got {}.",
                          fraction));
}

void read_fraction(const SettingValue& value, AllocatorSettings& settings) {
  constexpr std::string_view kForm =
      "a number such as 0.5, or a list by GPU such as [0:0.5,1:0.25,>:1]";
  if (!value.is_list()) {
    settings.per_process_memory_fraction = value.number<double>(value.text, kForm);
    return;
  }
  bool named = false;
  for (const auto& [gpu, text] : split_settings(value.text.substr(1, value.text.size() - 2))) {
    const auto fraction = value.number<double>(text, kForm);
    require_fraction(fraction);
    const bool ours = gpu != ">" && value.number<unsigned>(gpu, kForm) ==
                                        static_cast<unsigned>(value.device.index());
    if (ours || (gpu == ">" && !named)) settings.per_process_memory_fraction = fraction;
    named = named || ours;
  }
}

void read_rounding(const SettingValue& value, AllocatorSettings& settings) {
  constexpr std::string_view kForm =
      "a power of two such as 4, or a list such as [256:1,1024:4,>:8]";
  auto& rules = settings.roundup_power2_divisions;
  rules.clear();
  if (!value.is_list()) {
    rules.push_back({0, value.number<std::size_t>(value.text, kForm)});
    return;
  }
  for (const auto& [below, text] : split_settings(value.text.substr(1, value.text.size() - 2))) {
    rules.push_back({below == ">" ? 0 : value.number<std::size_t>(below, kForm),
                     value.number<std::size_t>(text, kForm)});
  }
}

template <bool AllocatorSettings::*Field>
void read_flag(const SettingValue& value, AllocatorSettings& settings) {
  settings.*Field = value.flag();
}

template <std::size_t AllocatorSettings::*Field>
void read_megabytes(const SettingValue& value, AllocatorSettings& settings) {
  settings.*Field = value.megabytes();
}

void read_threshold(const SettingValue& value, AllocatorSettings& settings) {
  settings.garbage_collection_threshold = value.number<double>(value.text, "a number such as 0.8");
}

struct SettingKey {
  std::string_view name;
  void (*read)(const SettingValue&, AllocatorSettings&);
};

constexpr std::array<SettingKey, 9> kSettingKeys{{
    {"expandable_segments", read_flag<&AllocatorSettings::expandable_segments>},
    {"max_split_size_mb", read_megabytes<&AllocatorSettings::max_split_size_mb>},
    {"garbage_collection_threshold", read_threshold},
    {"roundup_power2_divisions", read_rounding},
    {"per_process_memory_fraction", read_fraction},
    {"preallocate", read_flag<&AllocatorSettings::preallocate>},
    {"log_device_placement", read_flag<&AllocatorSettings::log_device_placement>},
    {"pinned_limit_mb", read_megabytes<&AllocatorSettings::pinned_limit_mb>},
    {"pinned_cache_mb", read_megabytes<&AllocatorSettings::pinned_cache_mb>},
}};

constexpr std::array<std::string_view, 15> kPytorchOnlyKeys{"backend",
                                                            "graph_capture_record_stream_reuse",
                                                            "large_segment_size_mb",
                                                            "max_non_split_rounding_mb",
                                                            "pinned_max_cached_size_mb",
                                                            "pinned_max_round_threshold_mb",
                                                            "pinned_num_register_threads",
                                                            "pinned_reserve_segment_size_mb",
                                                            "pinned_use_background_threads",
                                                            "pinned_use_cuda_host_register",
                                                            "pinned_use_hip_host_register",
                                                            "release_lock_on_cudamalloc",
                                                            "release_lock_on_hipmalloc",
                                                            "roundup_bypass_threshold_mb",
                                                            "throw_on_cudamalloc_oom"};

[[noreturn]] void refuse_setting_key(std::string_view key) {
  std::string names;
  for (const SettingKey& known : kSettingKeys) names += fmt::format("\n    {}", known.name);
  throw Error(
      fmt::format("there is no allocator setting \"{}\". The keys are:{}", printable(key), names));
}

/// Returns the keys that were ignored.
std::vector<std::string_view> read_settings(std::string_view text, Device device,
                                            AllocatorSettings& settings) {
  if (text.size() > kLongestSettingsText) {
    throw Error(fmt::format("the allocator settings are {} bytes long, and the limit is {}.",
                            text.size(), kLongestSettingsText));
  }
  text = trimmed(text);
  // Docker's --env-file and cmd.exe leave the quotes on.
  if (text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'')) {
    text = text.substr(1, text.size() - 2);
  }
  std::vector<std::string_view> ignored;
  for (const auto& [key, value] : split_settings(text)) {
    const auto* const known = std::ranges::find(kSettingKeys, key, &SettingKey::name);
    if (known != kSettingKeys.end()) {
      known->read({key, value, device}, settings);
    } else if (std::ranges::count(kPytorchOnlyKeys, key) > 0) {
      ignored.push_back(key);
    } else {
      refuse_setting_key(key);
    }
  }
  validate(settings);
  return ignored;
}

void validate_rounding(const std::vector<AllocatorSettings::Rounding>& rules) {
  std::size_t previous = 0;
  for (const auto& [below_mb, divisions] : rules) {
    if (divisions != 0 && !std::has_single_bit(divisions)) {
      throw Error(fmt::format(
          "roundup_power2_divisions must be a power of two (2, 4, 8, ...), or 0 or 1 for "
          "none, and got {}.",
          divisions));
    }
    const std::size_t bound = below_mb == 0 ? kLargestSettingMb + 1 : below_mb;
    if (bound <= previous || below_mb > kLargestSettingMb) {
      throw Error(
          "the sizes of roundup_power2_divisions must be MiB in rising order, with \">\" last, as "
          "in [256:1,1024:4,>:8].");
    }
    previous = bound;
  }
}

/// Runs `read` on PINFEED_ALLOC_CONF, and says where the text of an error came from.
template <class Read>
void read_environment(Read read) {
  const char* const text = std::getenv("PINFEED_ALLOC_CONF");
  try {
    if (text != nullptr) read(text);
  } catch (const Error& error) {
    throw Error(fmt::format("PINFEED_ALLOC_CONF: {}", error.what()));
  }
}

}  // namespace

void validate(const AllocatorSettings& settings) {
  require_fraction(settings.per_process_memory_fraction);
  validate_rounding(settings.roundup_power2_divisions);
  if (const double share = settings.garbage_collection_threshold; !(share >= 0 && share < 1)) {
    throw Error(fmt::format(
        "garbage_collection_threshold must be at least 0 and below 1, and got {}.", share));
  }
  if (settings.max_split_size_mb != 0 && settings.max_split_size_mb <= 20) {
    throw Error(
        fmt::format("max_split_size_mb must be above 20, the size of a shared segment, or 0 for no "
                    "limit, and got {}.",
                    settings.max_split_size_mb));
  }
  for (const auto& [key, size_mb] : {std::pair("max_split_size_mb", settings.max_split_size_mb),
                                     std::pair("pinned_limit_mb", settings.pinned_limit_mb),
                                     std::pair("pinned_cache_mb", settings.pinned_cache_mb)}) {
    if (size_mb <= kLargestSettingMb) continue;
    throw Error(fmt::format("{} counts MiB and must be at most {}, and got {}.", key,
                            kLargestSettingMb, size_mb));
  }
  if (settings.preallocate && !settings.expandable_segments) {
    throw Error(
        "preallocate needs expandable_segments:True, since it holds pages. Drop one of the two "
        "settings.");
  }
}

bool environment_logs_placement() {
  AllocatorSettings settings;
  read_environment([&](const char* text) { read_settings(text, Device::cuda(), settings); });
  return settings.log_device_placement;
}

}  // namespace detail

void AllocatorSettings::apply(std::string_view text, Device device) {
  AllocatorSettings changed = *this;
  for (const std::string_view key : detail::read_settings(text, device, changed)) {
    detail::log(LogLevel::info,
                fmt::format("the allocator setting {} is PyTorch's, and has no effect here", key));
  }
  *this = std::move(changed);
}

AllocatorSettings AllocatorSettings::from_environment(Device device) {
  AllocatorSettings settings;
  detail::read_environment([&](const char* text) { settings.apply(text, device); });
  return settings;
}

}  // namespace pinfeed
