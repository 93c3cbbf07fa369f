// AWS config and credentials files, and what a credential_process prints.
// library: storage

#include "harness.hpp"
#include "remote/aws_files.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace pinfeed;
  return fuzz::accept_or_refuse(data, size, [](std::string_view text) {
    if (const auto keys = storage::parse_process_keys(text)) {
      fuzz::require(!keys->key_id.empty() && !keys->secret_key.empty(), "keys are whole");
    }
    for (const auto& [title, settings] :
         storage::parse_aws_file(text, storage::AwsFileKind::config, "config")) {
      for (const auto& [key, value] : settings) {
        fuzz::require(value.find('\n') == std::string::npos, "a value is one line");
      }
    }
  });
}
