#include "messages.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <memory>
#include <utility>

#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/log.hpp>

#include "bindings.hpp"

namespace pinfeed::python {
namespace {

/// Whole phrases, so that they match no part of a user's path.
constexpr auto kPythonWords = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"RandomResizedCrop or ResizeTo", "RandomResizedCrop or Resize((height, width))"},
    {"max_long_side, or use ResizeTo", "max_size, or use Resize((height, width))"},
    {"max_long_side is", "max_size is"},
    {"probability is", "p is"},
    {", ResizeTo: ", ", Resize: "},
    {", or automatic.", ", or 'auto'."},
    {"Choose the device cuda, or decode auto", "Use device='cuda', or decode='auto'"},
    {"use uneven=pad", "use uneven='pad'"},
    {"With shm=auto", "With shm='auto'"},
    {"(worker_mode=thread)", "(worker_mode='thread', which only pinfeed.Loader has)"},
    {"ower prefetch_batches or", "ower prefetch_batches (a DataLoader's prefetch_factor) or"},
    {"loader.current_epoch())", "loader.current_epoch)"},
    {"this loader's state()", "this loader's state_dict()"},
    {"the text that state() returned", "what state_dict() returned"},
    {"(FileList::scan_flat)", "(FileList.scan_flat)"},
    {"in ShardMembers::", "in the argument "},
    {" A pinfeed::MemoryTag names them here.", ""},
    {"a GPU, such as Device::cuda(0),", "a GPU, such as 'cuda:0',"},
    {"aise max_", "aise a limit that only the C++ library has options for: max_"},
});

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
  auto* const line = new WaitingLine{level, in_python_words(text), getpid(), newest_line.load()};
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

std::string in_python_words(std::string_view message) {
  std::string text(message);
  for (const auto& [theirs, ours] : kPythonWords) {
    if (const std::size_t at = text.find(theirs); at != std::string::npos) {
      text.replace(at, theirs.size(), ours);
    }
  }
  return text;
}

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
