#include "flags.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include <pinfeed/detail/text.hpp>

namespace pinfeed::cli {

void refuse_to_overwrite(const std::filesystem::path& input, const std::filesystem::path& output) {
  if (std::error_code ignored; std::filesystem::equivalent(input, output, ignored)) {
    throw UsageError(fmt::format("the output would replace the input {}", input.native()));
  }
}

std::size_t parse_size(std::string_view text) {
  if (const auto bytes = detail::parse_bytes(text)) return *bytes;
  throw UsageError(fmt::format("expected a size such as 512MiB or 24GiB, not \"{}\"", text));
}

std::string number_text(double number) { return fmt::format("{}", number); }

Flag& Flags::custom(std::string name, std::string placeholder,
                    std::function<void(const std::string&)> take, std::string help) {
  return flags_.emplace_back(Flag{.name = std::move(name),
                                  .placeholder = std::move(placeholder),
                                  .help = std::move(help),
                                  .take = std::move(take),
                                  .heading = heading_});
}

Flag& Flags::text(std::string name, std::string placeholder, std::string& value, std::string help) {
  const auto take = [&value](const std::string& text) {
    if (text.empty()) throw UsageError("the value is empty");
    value = text;
  };
  Flag& flag = custom(std::move(name), std::move(placeholder), take, std::move(help));
  flag.default_text = value;
  return flag;
}

Flag& Flags::size(std::string name, std::size_t& bytes, std::string help) {
  Flag& flag = custom(
      std::move(name), "SIZE", [&bytes](const std::string& text) { bytes = parse_size(text); },
      std::move(help));
  if (bytes > 0) flag.default_text = detail::format_bytes(bytes);
  return flag;
}

void Flags::argument(std::string name, std::string& value, std::string help) {
  Flag& flag = text(std::move(name), "", value, std::move(help));
  flag.kind = Flag::Kind::argument;
  flag.is_required = true;
}

void Flags::arguments(std::string name, std::vector<std::string>& values, std::string help) {
  const auto take = [&values](const std::string& text) {
    if (text.empty()) throw UsageError("the value is empty");
    values.push_back(text);
  };
  Flag& flag = custom(std::move(name), "", take, std::move(help));
  flag.kind = Flag::Kind::arguments;
  flag.is_required = true;
}

void Flags::toggle(std::string name, std::function<void()> action, std::string help) {
  const auto take = [action = std::move(action)](const std::string& /*text*/) { action(); };
  custom(std::move(name), "", take, std::move(help)).kind = Flag::Kind::toggle;
}

void Flags::toggle(std::string name, bool& value, std::string help) {
  toggle(
      std::move(name), [&value] { value = true; }, std::move(help));
}

void Flags::json(bool& value) { toggle("--json", value, "Print the result as one JSON object"); }

Flag& Flags::one_of(std::string name, const std::vector<std::string>& words,
                    std::function<void(std::size_t)> take, std::string help) {
  std::string all;
  for (const std::string& word : words) all += (all.empty() ? "" : "|") + word;
  const auto take_word = [words, all, take = std::move(take)](const std::string& text) {
    const auto found = std::ranges::find(words, text);
    if (found == words.end()) throw UsageError(fmt::format("expected {}, not \"{}\"", all, text));
    take(static_cast<std::size_t>(found - words.begin()));
  };
  return custom(std::move(name), all, take_word, std::move(help));
}

}  // namespace pinfeed::cli
