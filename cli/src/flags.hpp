#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed::cli {

/// The command line itself is wrong.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Throws UsageError if `output` is the same file as `input`.
void refuse_to_overwrite(const std::filesystem::path& input, const std::filesystem::path& output);

/// "24GiB", "1.5 GB", "512m" or "4096", in bytes. A bare letter is binary, as for Docker.
std::size_t parse_size(std::string_view text);

/// As short as it can be written: "3", "0.5".
std::string number_text(double number);

/// The whole of `text` as a decimal number of at least `least`. Throws UsageError.
template <class T>
T parse_number(std::string_view text, T least = 0) {
  const std::optional<T> number = detail::parse_number<T>(text);
  if (number && *number >= least && *number <= std::numeric_limits<T>::max()) return *number;
  throw UsageError(std::string("expected a ") + (std::is_integral_v<T> ? "whole " : "") +
                   "number of at least " + number_text(static_cast<double>(least)) + ", not \"" +
                   std::string(text) + "\"");
}

struct Flag {
  enum class Kind { value, toggle, argument, arguments };

  Kind kind = Kind::value;
  /// "--out", or "DATA" for an argument.
  std::string name{};
  /// What --help shows for the value, and as its default.
  std::string placeholder{};
  std::string default_text{};
  std::string help{};
  /// Takes one value, or "" for a toggle. It may throw UsageError.
  std::function<void(const std::string&)> take{};
  bool is_required = false;
  std::string heading{};
};

/// What a command accepts, as plain data, so that only run.cpp has to compile CLI11.
class Flags {
 public:
  /// The heading in --help of the flags that follow.
  void heading(std::string text) { heading_ = std::move(text); }

  void argument(std::string name, std::string& value, std::string help);
  /// One or more.
  void arguments(std::string name, std::vector<std::string>& values, std::string help);

  void toggle(std::string name, bool& value, std::string help);
  void toggle(std::string name, std::function<void()> action, std::string help);
  /// --json.
  void json(bool& value);

  // The flag that these return may be adjusted until the next one is added.
  Flag& custom(std::string name, std::string placeholder,
               std::function<void(const std::string&)> take, std::string help);
  Flag& text(std::string name, std::string placeholder, std::string& value, std::string help);
  Flag& size(std::string name, std::size_t& bytes, std::string help);

  template <class T>
  Flag& number(std::string name, T& value, std::string help, std::type_identity_t<T> least = 0) {
    Flag& flag = custom(
        std::move(name), "N",
        [&value, least](const std::string& text) { value = parse_number<T>(text, least); },
        std::move(help));
    if (value >= least) flag.default_text = number_text(static_cast<double>(value));
    return flag;
  }

  template <class T>
  Flag& choice(std::string name, T& value,
               const std::vector<std::pair<std::string, std::type_identity_t<T>>>& choices,
               std::string help) {
    std::vector<std::string> words;
    std::string present;
    for (const auto& [word, meaning] : choices) {
      words.push_back(word);
      if (meaning == value) present = word;
    }
    Flag& flag = one_of(
        std::move(name), words, [&value, choices](std::size_t i) { value = choices[i].second; },
        std::move(help));
    flag.default_text = present;
    return flag;
  }

  const std::vector<Flag>& all() const noexcept { return flags_; }

 private:
  Flag& one_of(std::string name, const std::vector<std::string>& words,
               std::function<void(std::size_t)> take, std::string help);

  std::vector<Flag> flags_;
  std::string heading_ = "Options";
};

}  // namespace pinfeed::cli
