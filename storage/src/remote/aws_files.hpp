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

/// A setting that is indented under "s3 =" has the key "s3.NAME".
using AwsSettings = std::map<std::string, std::string>;
using AwsSections = std::map<std::string, AwsSettings>;

enum class AwsFileKind { config, credentials };

/// The sections of a file under the titles "profile NAME" and "services NAME". Throws RemoteError
/// for a line that is no setting, or a second one. `path` is for messages.
AwsSections parse_aws_file(std::string_view text, AwsFileKind kind, std::string_view path);

/// The JSON that a credential_process prints. Nothing if it is not that.
std::optional<AwsKeys> parse_process_keys(std::string_view text);

}  // namespace pinfeed::storage
