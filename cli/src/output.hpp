#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

// Both kinds of text are made printable, so they may hold a user's file names.

namespace pinfeed::cli {

/// A result: lines on standard output. The last line break is added.
void print(std::string_view text);

/// A message: "pinfeed: TEXT" on standard error.
void tell(std::string_view text);

/// A bar on standard error if that is a terminal, and otherwise a line every ten seconds.
class Progress {
 public:
  explicit Progress(std::string label);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Clears the bar.
  ~Progress();

  /// Cheap enough to call for each sample.
  void update(std::size_t done, std::size_t total);

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  bool is_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_;
};

}  // namespace pinfeed::cli
