#include "output.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/detail/url.hpp>

namespace pinfeed::cli {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval{100};
constexpr std::chrono::milliseconds kLogInterval{10'000};

}  // namespace

void print(std::string_view text) { std::puts(detail::printable_lines(text).c_str()); }

void tell(std::string_view text) {
  std::fputs(("pinfeed: " + detail::printable_lines(storage::without_secrets(text)) + "\n").c_str(),
             stderr);
}

Progress::Progress(std::string label)
    : label_(std::move(label)),
      is_terminal_(isatty(STDERR_FILENO) == 1),
      next_(is_terminal_ ? start_ : start_ + kLogInterval) {}

Progress::~Progress() {
  if (is_terminal_) std::fputs("\033[K", stderr);
}

void Progress::update(std::size_t done, std::size_t total) {
  const Clock::time_point now = Clock::now();
  if (now < next_ || total == 0) return;
  next_ = now + (is_terminal_ ? kRedrawInterval : kLogInterval);
  const double share = std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
  const double seconds = std::chrono::duration<double>(now - start_).count();
  std::string counts = fmt::format("{}/{}", done, total);
  if (done > 0 && seconds >= 1) counts += fmt::format(", {:.0f} s left", seconds / share - seconds);
  if (!is_terminal_) {
    tell(fmt::format("{} {}", label_, counts));
    return;
  }
  // The cursor goes back to the line's start, so that a log line overwrites the bar.
  constexpr std::size_t kBarWidth = 24;
  const std::string filled(static_cast<std::size_t>(share * kBarWidth), '#');
  std::fputs(fmt::format("{} [{:<{}}] {}\033[K\r", label_, filled, kBarWidth, counts).c_str(),
             stderr);
}

}  // namespace pinfeed::cli
