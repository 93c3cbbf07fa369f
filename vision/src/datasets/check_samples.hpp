#pragma once

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>
#include <mutex>

#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/parallel_scope.hpp>
#include <pinfeed/vision/check.hpp>

namespace pinfeed::vision::detail {

/// Returns the samples that throw SampleError, in order and without their names. Each thread takes
/// its function for one sample from `make_checker`.
template <class MakeChecker>
std::vector<Unreadable> check_samples(std::size_t total, const CheckOptions& options,
                                      const MakeChecker& make_checker) {
  if (options.threads < 0)
    pinfeed::detail::fail("threads is {}, and must be 0 or more.", options.threads);
  std::mutex mutex;
  std::vector<Unreadable> unreadable;
  std::size_t done = 0;
  const auto check_range = [&](const tbb::blocked_range<std::size_t>& range) {
    auto check_sample = make_checker();
    for (std::size_t index = range.begin(); index < range.end(); ++index) {
      if (tbb::is_current_task_group_canceling()) return;
      try {
        check_sample(index);
      } catch (const SampleError& error) {
        const std::lock_guard lock(mutex);
        unreadable.push_back({index, {}, error.what()});
      }
      const std::lock_guard lock(mutex);
      if (options.on_progress) options.on_progress(++done, total);
    }
  };
  constexpr int kMostThreads = 256;
  pinfeed::detail::run_in_parallel_scope(std::min(options.threads, kMostThreads), [&] {
    tbb::parallel_for(tbb::blocked_range<std::size_t>(0, total), check_range);
  });
  std::ranges::sort(unreadable, {}, &Unreadable::index);
  return unreadable;
}

}  // namespace pinfeed::vision::detail
