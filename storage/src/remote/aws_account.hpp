#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

#include "remote/aws_files.hpp"

namespace pinfeed::storage {

/// What the AWS_* variables and files say.
struct AwsAccount {
  AwsKeys keys{};
  std::string region{};
  /// Empty is Amazon's own.
  std::string endpoint{};
  std::string certificates{};
  /// "path", "virtual", or anything else for the usual choice.
  std::string addressing_style{};
  bool uses_fips = false;
  bool uses_dual_stack = false;
  bool pays_for_requests = false;
  /// What to do if a request without keys is refused.
  std::string remedy_without_keys{};
};

/// The http(s) URL of a bucket, without a slash at its end.
std::string bucket_address(std::string_view bucket, const AwsAccount& account);

using WallClock = std::function<std::chrono::system_clock::time_point()>;

/// With the bucket's region, if that is known. The account is read again when a variable has
/// changed, when its keys are about to expire, and if they are still the `refused` ones.
AwsAccount aws_account(const std::string& bucket, const AwsKeys* refused = nullptr,
                       const WallClock& clock = std::chrono::system_clock::now);

void note_bucket_region(const std::string& bucket, const std::string& region);

}  // namespace pinfeed::storage
