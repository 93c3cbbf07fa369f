#pragma once

#include <memory>
#include <string>

#include "flags.hpp"

namespace pinfeed::cli {

enum ExitCode { kDone = 0, kFailed = 1, kWrongUsage = 2 };

/// A subcommand. To add one, write commands/NAME.cpp with a definition of
/// `std::unique_ptr<Command> make_NAME_command()`.
class Command {
 public:
  virtual ~Command() = default;

  /// One line for --help.
  virtual std::string summary() const = 0;
  /// Binds flags to members, whose present values are shown as the defaults.
  virtual void declare(Flags& flags) = 0;
  /// A UsageError ends the program with kWrongUsage, and any other exception with kFailed.
  virtual ExitCode run() = 0;
};

}  // namespace pinfeed::cli
