#include <pinfeed/detail/named_step.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include <pinfeed/detail/text.hpp>

#include "all_steps.hpp"

namespace pinfeed::vision::detail {
namespace {

/// Turns one value into whichever type its step has for it.
class ArgumentReader {
 public:
  ArgumentReader(std::string_view step, std::string_view name, const StepValue& value)
      : step_(step), name_(name), value_(&value) {}

  void read(bool& into) const { into = held<bool>(); }
  void read(std::string& into) const { into = held<std::string>(); }
  void read(int& into) const { into = narrowed(held<std::int64_t>()); }
  void read(Size& into) const { into = std::make_from_tuple<Size>(integers<2>()); }
  void read(Colour& into) const { into = std::make_from_tuple<Colour>(integers<3>()); }
  void read(Padding& into) const { into = std::make_from_tuple<Padding>(integers<4>()); }

  void read(double& into) const {
    if (holds<bool>())
      into = held<bool>() ? 1 : 0;
    else
      into = holds<std::int64_t>() ? static_cast<double>(held<std::int64_t>()) : held<double>();
  }

  template <std::floating_point T>
  void read(std::vector<T>& into) const {
    const auto assign = [&](const auto& numbers) {
      into.resize(numbers.size());
      std::ranges::transform(numbers, into.begin(),
                             [](auto number) { return static_cast<T>(number); });
    };
    holds<std::vector<double>>() ? assign(held<std::vector<double>>()) : assign(held<Integers>());
  }

  void read(std::vector<int>& into) const {
    for (const std::int64_t number : held<Integers>()) into.push_back(narrowed(number));
  }

  /// From heights and widths in turn.
  void read(std::vector<Size>& into) const {
    const auto sides = as<std::vector<int>>();
    for (std::size_t i = 0; i + 1 < sides.size(); i += 2) into.emplace_back(sides[i], sides[i + 1]);
  }

  void read(std::array<double, 2>& into) const {
    const auto numbers = as<std::vector<double>>();
    if (numbers.size() != 2) refuse();
    into = {numbers[0], numbers[1]};
  }

  void read(Spread& into) const {
    const bool is_pair = holds<Integers>() || holds<std::vector<double>>();
    into =
        is_pair ? std::make_from_tuple<Spread>(as<std::array<double, 2>>()) : Spread(as<double>());
  }

  void read(std::vector<Step>& into) const {
    // An empty list has no type.
    if (holds<Integers>() && held<Integers>().empty()) return;
    for (const NamedStep& named : held<std::vector<NamedStep>>()) into.push_back(named.step);
  }

  template <class T>
  void read(std::optional<T>& into) const {
    if (!holds<std::monostate>()) into = as<T>();
  }

  void read(Interpolation& into) const {
    choose(into, {"bilinear", "bicubic", "nearest", "box", "hamming", "lanczos", "nearest-exact"});
  }
  void read(Arithmetic& into) const {
    choose(into, {"pillow_12", "pillow_13", "torch", "torch_without_antialias", "opencv"});
  }
  void read(PaddingMode& into) const { choose(into, {"constant", "edge", "reflect", "symmetric"}); }
  void read(AutoAugmentPolicy& into) const { choose(into, {"imagenet", "cifar10", "svhn"}); }
  void read(ErasingMode& into) const { choose(into, {"const", "rand", "pixel"}); }

 private:
  using Integers = std::vector<std::int64_t>;

  template <class T>
  bool holds() const {
    return std::holds_alternative<T>(*value_);
  }

  template <class T>
  const T& held() const {
    if (!holds<T>()) refuse();
    return std::get<T>(*value_);
  }

  template <class T>
  T as() const {
    T result{};
    read(result);
    return result;
  }

  int narrowed(std::int64_t number) const {
    if (!std::in_range<int>(number)) refuse();
    return static_cast<int>(number);
  }

  template <std::size_t kCount>
  std::array<int, kCount> integers() const {
    if (held<Integers>().size() != kCount) refuse();
    std::array<int, kCount> numbers{};
    std::ranges::transform(held<Integers>(), numbers.begin(),
                           [this](auto number) { return narrowed(number); });
    return numbers;
  }

  /// `names` are those of the enumerators, in order.
  template <class Enum>
  void choose(Enum& into, std::initializer_list<std::string_view> names) const {
    const auto* const found = std::ranges::find(names, held<std::string>());
    if (found == names.end()) {
      const std::string cause = fmt::format("{} is '{}'. Use one of: '{}'.", name_,
                                            pinfeed::detail::printable(held<std::string>()),
                                            fmt::join(names.begin(), names.end(), "', '"));
      throw StepError("image", "is wrong: " + cause, step_, cause);
    }
    into = static_cast<Enum>(found - names.begin());
  }

  [[noreturn]] void refuse() const { throw WrongArgument{std::string(name_)}; }

  std::string_view step_;
  std::string_view name_;
  const StepValue* value_;
};

/// Does not compile unless the step's signature has a name for each of them.
template <class Kind>
auto members_of(Kind& step) {
  constexpr auto kCount = std::ranges::count(Rules<Kind>::kSignature, ',') + 1;
#define PINFEED_MEMBERS(count, ...)  \
  if constexpr (kCount == (count)) { \
    auto& [__VA_ARGS__] = step;      \
    return std::tie(__VA_ARGS__);    \
  }
  PINFEED_MEMBERS(1, a)
  PINFEED_MEMBERS(2, a, b)
  PINFEED_MEMBERS(3, a, b, c)
  PINFEED_MEMBERS(4, a, b, c, d)
  PINFEED_MEMBERS(5, a, b, c, d, e)
  PINFEED_MEMBERS(6, a, b, c, d, e, f)
  PINFEED_MEMBERS(7, a, b, c, d, e, f, g)
  PINFEED_MEMBERS(8, a, b, c, d, e, f, g, h)
  PINFEED_MEMBERS(9, a, b, c, d, e, f, g, h, i)
#undef PINFEED_MEMBERS
}

/// Python has no value for its function.
std::tuple<> members_of(Apply& /*step*/) { return {}; }

/// Calls `visit` with a step of each kind.
template <class Visit, class... Kinds>
void for_each_kind(const Visit& visit, std::type_identity<std::variant<Kinds...>> /*all*/) {
  (visit(Kinds()), ...);
}

}  // namespace

NamedStep make_step(std::string_view name, const std::map<std::string, StepValue>& arguments) {
  std::optional<Step> made;
  const auto make_if_named = [&]<class Kind>(Kind step) {
    if (name != kNameOf<Kind>) return;
    std::string_view names = Rules<Kind>::kSignature.substr(name.size());
    const auto read = [&](auto& member) {
      names.remove_prefix(names.find_first_not_of("(, "));
      const std::string_view argument = names.substr(0, names.find_first_of(",)"));
      names.remove_prefix(argument.size());
      if (const auto given = arguments.find(std::string(argument)); given != arguments.end())
        ArgumentReader(name, argument, given->second).read(member);
    };
    std::apply([&](auto&... members) { (read(members), ...); }, members_of(step));
    made = std::move(step);
  };
  for_each_kind(make_if_named, std::type_identity<Step>());
  if (!made) throw Error(fmt::format("there is no step {}.", pinfeed::detail::printable(name)));
  check_alone(*made);
  return {std::move(*made)};
}

std::vector<std::string> step_names() {
  std::vector<std::string> names;
  for_each_kind([&]<class Kind>(const Kind& /*step*/) { names.emplace_back(kNameOf<Kind>); },
                std::type_identity<Step>());
  return names;
}

}  // namespace pinfeed::vision::detail
