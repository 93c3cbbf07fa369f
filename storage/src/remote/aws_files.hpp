#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace pinfeed::storage {

/// Without a key_id, requests go unsigned.
struct AwsKeys {
  std::string key_id{};
  std::string secret_key{};
  std::string token{};
  std::optional<std::chrono::sys_seconds> expiry{};

  friend bool operator==(const AwsKeys&, const AwsKeys&) = default;
};

using AwsProfile = std::map<std::string, std::string>;

/// Adds the settings under [NAME] or [profile NAME] in a config or credentials file. Returns
/// whether there is such a section.
bool read_aws_profile(std::string_view text, std::string_view name, AwsProfile& profile);

/// The JSON that a credential_process prints. Nothing if it is not that.
std::optional<AwsKeys> parse_process_keys(std::string_view text);

}  // namespace pinfeed::storage
