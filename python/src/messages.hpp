#pragma once

namespace pinfeed::python {

bool is_main_thread() noexcept;

/// Log lines wait in a queue, since a loader's thread that asked for the GIL could deadlock.
bool has_waiting_log_lines() noexcept;
/// Hands them to Python's logger. Needs the GIL.
void pass_on_log_lines() noexcept;

}  // namespace pinfeed::python
