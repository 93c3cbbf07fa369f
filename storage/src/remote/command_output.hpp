#pragma once

#include <string>

namespace pinfeed::storage {

/// What a shell command prints, up to 1 MiB. Unlike popen(), the wait ends when check_patience()
/// throws, and the command is then killed.
std::string command_output(const std::string& command);

}  // namespace pinfeed::storage
