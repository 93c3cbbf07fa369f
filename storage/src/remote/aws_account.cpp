#include "remote/aws_account.hpp"

#include <algorithm>
#include <fstream>
#include <mutex>
#include <sstream>

#include <pinfeed/remote_error.hpp>

#include "process_local.hpp"
#include "remote/command_output.hpp"
#include "variables.hpp"

namespace pinfeed::storage {
namespace {

AwsSections read_aws_file(const char* variable, const char* usual, AwsFileKind kind) {
  std::string path = text_variable({variable});
  if (path.empty()) path = fmt::format("~/.aws/{}", usual);
  if (path.starts_with("~/")) path.replace(0, 1, text_variable({"HOME"}));
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return parse_aws_file(text.str(), kind, path);
}

struct AwsProfile {
  std::string name;
  /// Of both files. The credentials file wins.
  AwsSettings settings;
  AwsSettings credentials;
  AwsSettings services;
};

AwsProfile chosen_profile() {
  const std::string given = text_variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  AwsSections config = read_aws_file("AWS_CONFIG_FILE", "config", AwsFileKind::config);
  AwsSections credentials =
      read_aws_file("AWS_SHARED_CREDENTIALS_FILE", "credentials", AwsFileKind::credentials);
  const std::string name = given.empty() ? "default" : given;
  const std::string title = "profile " + name;
  if (!given.empty() && !config.contains(title) && !credentials.contains(title)) {
    fail<RemoteError>(
        "there is no AWS profile \"{0}\".\n  Add [profile {0}] to ~/.aws/config or [{0}] to "
        "~/.aws/credentials, or change AWS_PROFILE.",
        given);
  }
  AwsProfile profile{name, credentials[title], credentials[title], {}};
  profile.settings.merge(config[title]);
  if (const std::string services = profile.settings["services"]; !services.empty()) {
    profile.services = config["services " + services];
    if (profile.services.empty()) {
      fail<RemoteError>("the AWS profile names [services {}], which ~/.aws/config lacks.",
                        services);
    }
  }
  return profile;
}

AwsKeys keys_in(AwsSettings& settings) {
  const std::string& token = settings["aws_session_token"];
  return {settings["aws_access_key_id"], settings["aws_secret_access_key"],
          token.empty() ? settings["aws_security_token"] : token};
}

/// The setting by which a profile gets its keys from a service, or null.
const char* role_setting(const AwsSettings& settings) {
  for (const char* name : {"role_arn", "sso_account_id", "login_session"}) {
    if (settings.contains(name)) return name;
  }
  return nullptr;
}

// In the order of AWS's tools. The keys of one place are never mixed with another's.
AwsKeys find_keys(AwsProfile& profile) {
  const auto trimmed_variable = [](std::initializer_list<const char*> names) {
    return std::string(detail::trimmed(text_variable(names)));
  };
  if (std::string id = trimmed_variable({"AWS_ACCESS_KEY_ID"}); !id.empty()) {
    return {std::move(id), trimmed_variable({"AWS_SECRET_ACCESS_KEY"}),
            trimmed_variable({"AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"})};
  }
  // Beside a role, the profile's own keys are somebody else's.
  const bool has_role = role_setting(profile.settings) != nullptr;
  if (AwsKeys keys = keys_in(profile.credentials); !keys.key_id.empty() && !has_role) return keys;
  if (const std::string command = profile.settings["credential_process"]; !command.empty()) {
    if (const auto keys = parse_process_keys(command_output(command))) return *keys;
    throw RemoteError(
        "the AWS profile's credential_process printed no valid keys.\n  Run it by hand: it must "
        "print JSON with AccessKeyId and SecretAccessKey.");
  }
  return has_role ? AwsKeys() : keys_in(profile.settings);
}

std::string remedy_without_keys(const AwsProfile& profile) {
  const char* role = role_setting(profile.settings);
  for (const char* name : {"sso_session", "sso_start_url"}) {
    if (profile.settings.contains(name)) role = name;
  }
  // With --profile, the aws command would ignore a role that variables give.
  const std::string command = role != nullptr
                                  ? "aws configure export-credentials --profile " + profile.name
                                  : "env -u AWS_PROFILE aws configure export-credentials";
  for (const char* name : {"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                           "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"}) {
    if (role == nullptr && !text_variable({name}).empty()) role = name;
  }
  return fmt::format(
      "{} set AWS_PROFILE=pinfeed, and add to ~/.aws/config:\n    [profile pinfeed]\n"
      "    credential_process = {}",
      role != nullptr
          ? fmt::format("pinfeed does not follow {} itself, so it had no keys. To use it,", role)
          : "No credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
            "AWS_PROFILE. To use this machine's role,",
      command);
}

AwsAccount read_account() {
  AwsProfile profile = chosen_profile();
  const auto setting = [&](std::initializer_list<const char*> variables, const char* key) {
    const std::string value = text_variable(variables);
    return value.empty() ? profile.settings[key] : value;
  };
  const auto is_set = [&](const char* variable, const char* key) {
    return detail::ascii_lower(setting({variable}, key)) == "true";
  };
  if (const std::string& own = profile.services["s3.endpoint_url"]; !own.empty()) {
    profile.settings["endpoint_url"] = own;
  }
  AwsAccount account{
      .keys = find_keys(profile),
      .region = setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, "region"),
      .endpoint = is_set("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls")
                      ? ""
                      : setting({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, "endpoint_url"),
      .certificates = setting({"AWS_CA_BUNDLE"}, "ca_bundle"),
      .addressing_style = profile.settings["s3.addressing_style"],
      .uses_fips = is_set("AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint"),
      .uses_dual_stack = is_set("AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint"),
      .pays_for_requests = text_variable({"AWS_REQUEST_PAYER"}) == "requester",
      .remedy_without_keys = remedy_without_keys(profile)};
  if (account.region.empty()) account.region = "us-east-1";
  if (!account.keys.key_id.empty() && account.keys.secret_key.empty()) {
    throw RemoteError(
        "there is an AWS access key without its secret.\n  Set AWS_SECRET_ACCESS_KEY.");
  }
  if (!account.endpoint.empty() && (!is_url(account.endpoint) || is_s3_url(account.endpoint))) {
    throw RemoteError(
        "the S3 endpoint is no URL.\n  Start AWS_ENDPOINT_URL with https:// or http://.");
  }
  return account;
}

std::string aws_variables() {
  std::string all = text_variable({"HOME"});
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with("AWS_")) all.append("\n").append(*entry);
  }
  return all;
}

struct KnownAccount {
  std::mutex mutex;
  AwsAccount account;
  std::string variables;
  std::chrono::sys_seconds renewal{};
  std::map<std::string, std::string> bucket_regions;
};

}  // namespace

std::string bucket_address(std::string_view bucket, const AwsAccount& account) {
  const std::string region = percent_encoded(account.region);
  const std::string base =
      account.endpoint.empty()
          ? fmt::format("https://s3{}{}.{}.amazonaws.com{}", account.uses_fips ? "-fips" : "",
                        account.uses_dual_stack ? ".dualstack" : "", region,
                        region.starts_with("cn-") ? ".cn" : "")
          : account.endpoint.substr(0, account.endpoint.find_last_not_of('/') + 1);
  const UrlParts parts = split_url(base);
  // A certificate does not cover a bucket with a dot in its name.
  const bool fits_in_host =
      bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") == bucket.npos &&
      (parts.scheme == "http://" || bucket.find('.') == bucket.npos) &&
      !parts.host.starts_with('[') && parts.host.find_first_not_of("0123456789.:") != base.npos;
  const std::string& style = account.addressing_style;
  if (fits_in_host && (style == "virtual" || (style != "path" && account.endpoint.empty()))) {
    return fmt::format("{}{}.{}{}", parts.scheme, bucket, parts.host, parts.path);
  }
  return fmt::format("{}/{}", base, percent_encoded(bucket));
}

AwsAccount aws_account(const std::string& bucket, const AwsKeys* refused, const WallClock& clock) {
  auto& known = process_local<KnownAccount>();
  const std::lock_guard lock(known.mutex);
  const auto now = std::chrono::floor<std::chrono::seconds>(clock());
  std::string variables = aws_variables();
  const bool is_unusable =
      variables != known.variables || (refused != nullptr && *refused == known.account.keys);
  if (now >= known.renewal || is_unusable) {
    try {
      known.account = read_account();
    } catch (const RemoteError&) {
      // Keys that are still valid stay. The next try comes at half of their remaining life.
      const auto failed = clock();
      if (is_unusable || failed >= known.account.keys.expiry.value_or(now)) throw;
    }
    if (variables != known.variables) known.bucket_regions.clear();
    known.variables = std::move(variables);
    known.renewal = std::chrono::sys_seconds::max();
    if (const auto expiry = known.account.keys.expiry) {
      // Five minutes early, or at half of a shorter life.
      const auto margin =
          std::min<std::chrono::seconds>((*expiry - now) / 2, std::chrono::minutes(5));
      known.renewal = std::max(*expiry - margin, now + std::chrono::seconds(1));
    }
  }
  AwsAccount account = known.account;
  if (known.bucket_regions.contains(bucket)) account.region = known.bucket_regions[bucket];
  return account;
}

void note_bucket_region(const std::string& bucket, const std::string& region) {
  auto& known = process_local<KnownAccount>();
  const std::lock_guard lock(known.mutex);
  known.bucket_regions[bucket] = region;
}

}  // namespace pinfeed::storage
