#include <pinfeed/cli.hpp>

#include <CLI/CLI.hpp>

#include <cerrno>
#include <cstdio>
#include <new>

#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/text.hpp>

#include "command_table.hpp"
#include "output.hpp"

namespace pinfeed::cli {
namespace {

CLI::Option* add_to_parser(CLI::App& parser, const Flag& flag) {
  if (flag.kind == Flag::Kind::toggle) {
    return parser.add_flag_callback(
        flag.name, [take = flag.take] { take(""); }, flag.help);
  }
  const CLI::callback_t take_all = [flag](const CLI::results_t& values) {
    try {
      for (const std::string& value : values) flag.take(value);
    } catch (const UsageError& error) {
      throw UsageError(flag.name + ": " + error.what());
    }
    return true;
  };
  CLI::Option* option = parser.add_option(flag.name, take_all, flag.help);
  if (flag.kind == Flag::Kind::arguments) option->expected(1, -1)->allow_extra_args();
  if (flag.kind == Flag::Kind::value) option->take_last();
  const std::string shown_default = flag.default_text.empty() ? "" : " (" + flag.default_text + ")";
  return option->type_name(flag.placeholder + shown_default)->required(flag.is_required);
}

class Program {
 public:
  Program() : parser_("Loads training data fast enough to keep a GPU fed.", "pinfeed") {
    parser_.set_version_flag("--version", std::string("pinfeed ") + kVersion);
    parser_.require_subcommand(0, 1);
    parser_.get_formatter()->column_width(40);
    for (const CommandEntry& entry : kCommands) {
      Command& command = *commands_.emplace(entry.name, entry.make()).first->second;
      CLI::App& parser = *parser_.add_subcommand(entry.name, command.summary());
      Flags flags;
      command.declare(flags);
      for (const Flag& flag : flags.all()) add_to_parser(parser, flag)->group(flag.heading);
    }
  }

  ExitCode run(int argc, const char* const* argv) {
    try {
      parser_.parse(argc, argv);
      if (parser_.get_subcommands().empty()) {
        std::fputs(parser_.help().c_str(), stderr);
        return kWrongUsage;
      }
      return commands_.at(parser_.get_subcommands().front()->get_name())->run();
    } catch (const CLI::Success& request) {
      parser_.exit(request);
      return kDone;
    } catch (const CLI::ParseError& error) {
      return refuse(error.what());
    } catch (const UsageError& error) {
      return refuse(error.what());
    }
  }

 private:
  ExitCode refuse(const std::string& reason) const {
    const std::vector<CLI::App*> chosen = parser_.get_subcommands();
    tell("error: " + reason + "\n  See: pinfeed " +
         (chosen.empty() ? "" : chosen.front()->get_name() + " ") + "--help");
    return kWrongUsage;
  }

  std::map<std::string, std::unique_ptr<Command>> commands_;
  CLI::App parser_;
};

}  // namespace

int run(int argc, const char* const* argv) {
  detail::set_reader(detail::Reader::command);
  try {
    const ExitCode code = Program().run(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return code;
    tell("error: cannot write the output: " + detail::errno_text(errno) + ".");
  } catch (const std::bad_alloc&) {
    tell("error: out of memory.");
  } catch (const std::exception& error) {
    tell(std::string("error: ") + error.what());
  }
  return kFailed;
}

}  // namespace pinfeed::cli
