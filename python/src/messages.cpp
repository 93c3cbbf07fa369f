#include "messages.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/log.hpp>

#include "bindings.hpp"

namespace pinfeed::python {
namespace {

struct WaitingLine {
  LogLevel level;
  std::string text;
  /// A forked child must not say its parent's lines again.
  pid_t process;
  WaitingLine* older;
};

/// Without a lock, which a fork could copy while it is held.
std::atomic<WaitingLine*> newest_line{nullptr};
PyObject* python_logger = nullptr;

int pass_on_between_bytecodes(void* /*unused*/) {
  pass_on_log_lines();
  return 0;
}

void queue_line(LogLevel level, std::string_view text) {
  auto* const line = new WaitingLine{level, std::string(text), getpid(), newest_line.load()};
  while (!newest_line.compare_exchange_weak(line->older, line)) {
  }
  // For calls that keep the GIL, such as PyTorch's calls of our allocator.
  if (is_main_thread()) Py_AddPendingCall(pass_on_between_bytecodes, nullptr);
}

/// None goes back to standard error, for the time after the interpreter.
void log_to(nb::handle logger) {
  set_log_sink(logger.is_none() ? LogSink() : LogSink(queue_line));
  pass_on_log_lines();
  python_logger = logger.is_none() ? nullptr : logger.inc_ref().ptr();
}

}  // namespace

// gettid() needs glibc 2.30, and the wheel runs on 2.28.
bool is_main_thread() noexcept { return syscall(SYS_gettid) == getpid(); }

bool has_waiting_log_lines() noexcept { return newest_line.load() != nullptr; }

void pass_on_log_lines() noexcept {
  if (python_logger == nullptr || !has_waiting_log_lines()) return;
  std::vector<std::unique_ptr<WaitingLine>> lines;
  for (WaitingLine* line = newest_line.exchange(nullptr); line != nullptr; line = line->older) {
    lines.emplace_back(line);
  }
  const nb::error_scope pending_exception;
  for (; !lines.empty(); lines.pop_back()) {
    const WaitingLine& line = *lines.back();
    if (line.process != getpid()) continue;
    const char* const method = line.level == LogLevel::warning ? "warning" : "info";
    PyObject* const result = PyObject_CallMethod(python_logger, method, "s", line.text.c_str());
    if (result == nullptr) PyErr_WriteUnraisable(python_logger);
    Py_XDECREF(result);
  }
}

void bind_log(nb::module_& module) {
  detail::set_reader(detail::Reader::python);
  module.def("log_to", &log_to, "logger"_a.none());
}

}  // namespace pinfeed::python
