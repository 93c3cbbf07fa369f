#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <type_traits>

inline void require(bool holds, const char* what, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: %s does not hold\n", file, line, what);
  std::abort();
}
#define CHECK(...) require(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

template <class Error, class Action>
bool throws(Action action) {
  try {
    action();
  } catch (const Error&) {
    return true;
  }
  return false;
}

template <class T>
bool is_same_value(const T& one, const T& other) {
  if constexpr (std::is_scalar_v<T> || std::is_convertible_v<T, std::string>) return one == other;
  if constexpr (requires { one.size(); }) return one.size() == other.size();
  if constexpr (requires { one.count(); }) return one.count() == other.count();
  return true;
}

/// BOTH_WAYS(T, (a, 1), (b, 2)) writes T{.a = 1, .b = 2} and T{1, 2}, and checks that they agree.
/// So a field that is renamed, moved or put in before the end fails.
#define BOTH_WAYS(Type, ...)                          \
  {                                                   \
    const Type named{EACH(NAMED, __VA_ARGS__)};       \
    const Type positional{EACH(PLACED, __VA_ARGS__)}; \
    EACH(AGREES, __VA_ARGS__)                         \
  }                                                   \
  static_assert(std::is_aggregate_v<Type>)
#define NAMED(field, ...) .field = __VA_ARGS__,
#define PLACED(field, ...) __VA_ARGS__,
#define AGREES(field, ...) CHECK(is_same_value(named.field, positional.field));

// NOLINTBEGIN(bugprone-macro-parentheses): these paste tokens, not expressions
#define EACH(macro, ...) RESCAN(RESCAN(RESCAN(EACH_STEP(macro, __VA_ARGS__))))
#define EACH_STEP(macro, first, ...) \
  macro first __VA_OPT__(EACH_AGAIN PARENTHESES(macro, __VA_ARGS__))
#define EACH_AGAIN() EACH_STEP
#define PARENTHESES ()
#define RESCAN(...) SCAN(SCAN(SCAN(SCAN(SCAN(SCAN(SCAN(SCAN(__VA_ARGS__))))))))
#define SCAN(...) __VA_ARGS__
// NOLINTEND(bugprone-macro-parentheses)
