#include <pinfeed/detail/read_scope.hpp>

#include <algorithm>
#include <exception>
#include <future>
#include <thread>
#include <utility>
#include <vector>

#include <pinfeed/detail/thread.hpp>
#include <pinfeed/error.hpp>

#include "window/range_table.hpp"

namespace pinfeed::storage {
namespace {

thread_local ReadScope* innermost_scope = nullptr;
std::atomic<void (*)()> default_check{nullptr};

}  // namespace

ReadScope::ReadScope(std::function<void()> given_check, Traffic* given_traffic)
    : check(std::move(given_check)),
      traffic(given_traffic),
      outer_(std::exchange(innermost_scope, this)) {}

ReadScope::ReadScope(std::function<void()> given_check, RangeTable& given_table,
                     RangeIds given_range_ids, std::uint64_t given_likely)
    : ReadScope(std::move(given_check), &given_table.traffic()) {
  table = &given_table;
  range_ids = given_range_ids;
  likely = given_likely;
}

ReadScope::~ReadScope() { innermost_scope = outer_; }

ReadScope* ReadScope::current() noexcept { return innermost_scope; }

void set_default_check(void (*check)()) noexcept { default_check = check; }

void check_patience() {
  if (innermost_scope != nullptr) {
    innermost_scope->check();
  } else if (const auto check = default_check.load()) {
    check();
  }
}

void sleep_patiently(std::chrono::duration<double> time) {
  for (; time.count() > 0; time -= kCheckInterval) {
    std::this_thread::sleep_for(std::min<std::chrono::duration<double>>(time, kCheckInterval));
    check_patience();
  }
}

Traffic& current_traffic() noexcept {
  static Traffic unread;
  return innermost_scope != nullptr && innermost_scope->traffic != nullptr
             ? *innermost_scope->traffic
             : unread;
}

void for_each_over_network(std::size_t count, const std::function<void(std::size_t)>& work) {
  constexpr std::size_t kThreads = 16;
  std::vector<std::exception_ptr> errors(count);
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> is_interrupted = false;
  const auto serve = [&] {
    const ReadScope scope([&] {
      if (is_interrupted) throw Error("the read was interrupted.");
    });
    for (std::size_t number = next++; number < count; number = next++) {
      try {
        work(number);
      } catch (...) {
        errors[number] = std::current_exception();
        next = count;
      }
    }
  };
  // Their destructors wait for the threads.
  std::vector<std::future<void>> threads;
  try {
    try {
      while (threads.size() < std::min(count, kThreads)) {
        threads.push_back(std::async(std::launch::async, serve));
      }
    } catch (const std::system_error& error) {
      if (threads.empty()) detail::throw_no_thread("read from the network", error);
    }
    for (const std::future<void>& thread : threads) {
      while (thread.wait_for(kCheckInterval) != std::future_status::ready) check_patience();
    }
  } catch (...) {
    next = count;
    is_interrupted = true;
    throw;
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace pinfeed::storage
