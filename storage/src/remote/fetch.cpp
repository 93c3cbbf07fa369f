#include "remote/fetch.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include <pinfeed/detail/read_scope.hpp>
#include <pinfeed/remote_error.hpp>

#include "remote/aws_account.hpp"
#include "remote/http.hpp"
#include "remote/http_rules.hpp"
#include "remote/redirects.hpp"
#include "variables.hpp"

namespace pinfeed::storage {
namespace {

constexpr int kMostRedirects = 10;
/// The Hugging Face Hub counts requests over five minutes.
constexpr double kLongestPauseSeconds = 900;
constexpr std::size_t kErrorBodyBytes = 4096;
/// Of an empty body.
constexpr const char* kPayloadHash =
    "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

std::string s3_address(const Fetch& what, const AwsAccount& account) {
  const UrlParts parts = split_url(what.url);
  return bucket_address(parts.host, account) +
         (what.s3_query.empty() ? percent_encoded(parts.path, "/") : "/?" + what.s3_query);
}

/// Encodes what a browser would, such as spaces and accents.
std::string http_address(std::string_view url) {
  const UrlParts parts = split_url(url);
  const std::string_view user = parts.user.substr(0, parts.user.size() - 1);
  return fmt::format(
      "{}{}{}{}{}", parts.scheme, percent_encoded(user, "%:"), user.empty() ? "" : "@", parts.host,
      percent_encoded(fmt::format("{}{}", parts.path, parts.query), "%/?:@!$&'()*+,;="));
}

bool is_on_hub(std::string_view url) {
  const std::string origin = origin_of(url);
  return origin == "https://huggingface.co" || origin == origin_of(text_variable({"HF_ENDPOINT"}));
}

class Fetcher {
 public:
  Fetcher(const Fetch& what, const BytesReceiver& receive)
      : what_(&what),
        receive_(&receive),
        is_s3_(is_s3_url(what.url)),
        bucket_(split_url(what.url).host) {}

  Reply run() {
    const int retries = number_variable("PINFEED_NETWORK_RETRIES", 8, 0, 1000);
    if (is_s3_) account_ = aws_account(bucket_);
    for (int failures = 0;;) {
      const HttpResponse response = follow_redirects();
      if (!response.remedy.empty()) give_up(response.failure, response.remedy);
      std::string cause = response.failure;
      if (cause.empty() && !is_worth_retrying(response.status, code_)) {
        if (is_s3_ && mends_account(response)) continue;
        Reply reply = reply_of(response);
        if (is_complete(response, reply)) return reply;
        // A server may send only the start of a range.
        if (response.status == 206 && delivered_ == range_bytes_) {
          done_ += delivered_;
          version_ = reply.version;
          continue;
        }
        cause = fmt::format("the answer ended after {} bytes", delivered_);
      }
      if (cause.empty()) cause = status_text(response);
      if (++failures > retries) {
        give_up(fmt::format("{}, on the last of {} tries", cause, failures),
                "Check the server and the network, or raise PINFEED_NETWORK_RETRIES.");
      }
      pause(failures, cause, response);
      if (is_s3_) account_ = aws_account(bucket_);
    }
  }

 private:
  [[noreturn]] void give_up(std::string_view cause, std::string_view remedy) const {
    // The remedy may have several lines.
    throw RemoteError(without_secrets(
        fmt::format("cannot read {}: {}.\n  {}", detail::printable(public_path(what_->url)),
                    detail::printable(cause), detail::printable_lines(remedy))));
  }

  std::string status_text(const HttpResponse& response) const {
    return fmt::format("the server answered {}{}{}", response.status, code_.empty() ? "" : " ",
                       code_);
  }

  void pause(int failures, std::string_view cause, const HttpResponse& response) const {
    const double asked = asked_pause_seconds(response);
    if (asked > kLongestPauseSeconds) {
      give_up(fmt::format("{}, and asks for a pause of {} s", cause, asked), "Run it again then.");
    }
    // A busy store fails single requests all the time, so only a run of failures is news.
    static std::atomic_flag is_said;
    if ((failures == 4 || asked >= 10) && !is_said.test_and_set()) {
      report(LogLevel::warning, "still trying to read {}: {}{}.", what_->url, cause,
             asked > 0 ? fmt::format(", and asks for a pause of {} s", asked) : "");
    }
    std::random_device random;
    const double backoff = std::min(std::ldexp(0.1, failures - 1), 10.0) *
                           std::uniform_real_distribution(0.5, 1.0)(random);
    sleep_patiently(std::chrono::duration<double>(asked + backoff));
  }

  bool names_other_region() const {
    return !region_.empty() && region_ != account_.region && !has_moved_;
  }

  /// True if another region or renewed keys are worth a try. Each is tried once.
  bool mends_account(const HttpResponse& response) {
    if (response.status < 301 || response.status == 304 || response.status > 403) return false;
    if (names_other_region()) {
      has_moved_ = true;
      note_bucket_region(bucket_, percent_encoded(region_));
      account_ = aws_account(bucket_);
      return true;
    }
    if (std::exchange(has_renewed_, true)) return false;
    const AwsKeys refused = account_.keys;
    account_ = aws_account(bucket_, &refused);
    return account_.keys != refused;
  }

  HttpResponse follow_redirects() {
    const std::string first = is_s3_ ? s3_address(*what_, account_) : http_address(what_->url);
    const bool is_range = what_->size_bytes != kUnknownSize;
    if (const std::string last = is_range && !what_->is_first_look ? last_redirect(first) : "";
        !last.empty()) {
      HttpResponse response = exchange(request_for(last, first));
      if (response.status == 200 || response.status == 206) return response;
      // Its signature may have expired.
      note_redirect(first, first);
      if (is_worth_retrying(response.status, code_)) return response;
    }
    std::string url = first;
    for (int count = 0; count <= kMostRedirects; ++count) {
      HttpResponse response = exchange(request_for(url, first));
      is_folder_ = split_url(url).path.ends_with('/');
      if (response.redirect.empty() || response.status == 304 || names_other_region()) {
        if (is_range && response.status / 100 == 2) note_redirect(first, url);
        return response;
      }
      if (url.starts_with("https:") && !response.redirect.starts_with("https:")) {
        give_up("it redirects from https to " + response.redirect, "Use that URL if you trust it.");
      }
      url = response.redirect;
    }
    give_up(fmt::format("it redirects more than {} times", kMostRedirects), "Check the URL.");
  }

  /// Credentials go only to the server of the `first` URL.
  HttpRequest request_for(std::string url, const std::string& first) const {
    const bool is_trusted = is_same_server(first, url);
    if (const UrlParts parts = split_url(url); is_trusted && parts.user.empty()) {
      url.insert(parts.scheme.size(), split_url(first).user);
    }
    HttpRequest request{
        .url = url,
        .headers = {"Accept-Encoding: identity"},
        .keeps_dots = is_s3_,
        .certificates = account_.certificates.empty()
                            ? text_variable({"SSL_CERT_FILE", "CURL_CA_BUNDLE"})
                            : account_.certificates,
        .certificate_folder = text_variable({"SSL_CERT_DIR"}),
        .timeout_seconds = number_variable("PINFEED_NETWORK_TIMEOUT", 20, 1, 86400)};
    if (what_->size_bytes != kUnknownSize) {
      request.headers.push_back(fmt::format("Range: bytes={}-{}", what_->offset + done_,
                                            what_->offset + what_->size_bytes - 1));
    } else if (done_ > 0) {
      request.headers.push_back(fmt::format("Range: bytes={}-", done_));
    }
    if (const std::string token = text_variable({"HF_TOKEN"});
        !token.empty() && !is_s3_ && is_on_hub(url) && split_url(url).user.empty()) {
      request.headers.push_back("Authorization: Bearer " +
                                percent_encoded(detail::trimmed(token), "+/="));
    }
    if (!what_->unless_etag.empty()) {
      request.headers.push_back("If-None-Match: " + what_->unless_etag);
    }
    if (const AwsKeys& keys = account_.keys; is_trusted && !keys.key_id.empty()) {
      request.region = account_.region;
      request.key_id = keys.key_id;
      request.secret_key = keys.secret_key;
      request.headers.emplace_back(kPayloadHash);
      if (account_.pays_for_requests)
        request.headers.emplace_back("x-amz-request-payer: requester");
      if (!keys.token.empty()) request.headers.push_back("x-amz-security-token: " + keys.token);
    }
    return request;
  }

  HttpResponse exchange(const HttpRequest& request) {
    Traffic& traffic = current_traffic();
    const auto start = std::chrono::steady_clock::now();
    std::string error_body;
    std::optional<Reply> reply;
    delivered_ = 0;
    HttpResponse response =
        http_get(request, [&](const HttpResponse& head, std::string_view bytes) {
          traffic.fetched_bytes += bytes.size();
          if (head.status != 200 && head.status != 206) {
            error_body += bytes;
            return error_body.size() < kErrorBodyBytes;
          }
          if (!reply) reply = reply_of(head);
          return deliver(*reply, bytes);
        });
    ++traffic.requests;
    traffic.request_ns += static_cast<std::uint64_t>(
        std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count());
    if (is_s3_) {
      code_ = s3_error_field(error_body, "Code");
      region_ = response.header("x-amz-bucket-region");
      if (region_.empty()) region_ = s3_error_field(error_body, "Region");
    }
    return response;
  }

  /// Passes on the part of the body that was asked for. False if it goes on past that.
  bool deliver(const Reply& reply, std::string_view bytes) {
    const std::size_t skipped = std::min(bytes_to_skip_, bytes.size());
    bytes_to_skip_ -= skipped;
    const std::string_view wanted = bytes.substr(skipped, range_bytes_ - delivered_);
    (*receive_)(reply, done_ + delivered_, wanted);
    delivered_ += wanted.size();
    return skipped + wanted.size() == bytes.size();
  }

  Reply reply_of(const HttpResponse& response) {
    Reply reply{.version = response.header("etag")};
    if (reply.version.empty()) reply.version = response.header("last-modified");
    const std::uint64_t offset = what_->offset + done_;
    const ContentRange range = parse_content_range(response.header("content-range"));
    reply.size_bytes = range.size_bytes;
    bytes_to_skip_ = 0;
    range_bytes_ = what_->size_bytes - done_;
    if (response.status == 200 || response.status == 206) check_body(response, reply);
    if (response.status == 200) {
      reply.size_bytes = detail::parse_number<std::uint64_t>(response.header("content-length"))
                             .value_or(kUnknownSize);
      bytes_to_skip_ = offset;
    } else if (response.status == 206) {
      if (range.first != offset || range.last < offset || range.last >= range.size_bytes) {
        give_up("the server sent another range than was asked for", "Check it, and any proxy.");
      }
      range_bytes_ = std::min(range_bytes_, range.last + 1 - offset);
    } else if (response.status == 416) {
      reply.size_bytes = std::min(reply.size_bytes, offset);
    } else if (response.status == 304 && !what_->unless_etag.empty()) {
      reply.kind = Reply::Kind::unchanged;
    } else if ((response.status == 404 || response.status == 410) && code_ != "NoSuchBucket") {
      reply.kind = Reply::Kind::missing;
    } else {
      give_up(status_text(response), remedy_for_refusal(response.status));
    }
    return reply;
  }

  void check_body(const HttpResponse& response, Reply& reply) const {
    const std::string coding = response.header("content-encoding");
    const Coding kind = coding_of(coding, split_url(what_->url).path);
    reply.is_gzipped = kind == Coding::gzip;
    if (kind != Coding::none && !(reply.is_gzipped && what_->takes_gzip)) {
      give_up(fmt::format("the server sends it with Content-Encoding: {}", coding),
              "Store it unpacked and without that header, or switch off the server's compression.");
    }
    if (!may_be_same_version(version_, reply.version)) {
      give_up("it changed while it was read", "Run it again.");
    }
  }

  /// Also fills in a size that only the end of the body tells.
  bool is_complete(const HttpResponse& response, Reply& reply) const {
    if (response.status != 200 && response.status != 206) return true;
    static std::atomic_flag is_said;
    if (response.status == 200 && what_->offset > 0 && !is_said.test_and_set()) {
      report(LogLevel::warning,
             "the server of {} ignores Range, so each read fetches all that comes before it. Use "
             "a server that does not, such as nginx.",
             what_->url);
    }
    if (response.status == 200 && reply.size_bytes == kUnknownSize &&
        what_->size_bytes == kUnknownSize) {
      if (!response.header("transfer-encoding").empty()) reply.size_bytes = done_ + delivered_;
      return true;
    }
    const std::uint64_t rest = reply.size_bytes - std::min(reply.size_bytes, what_->offset);
    return done_ + delivered_ >= std::min(what_->size_bytes, rest);
  }

  std::string remedy_for_refusal(int status) const {
    if (!is_s3_) {
      if (status == 403 && is_folder_)
        return "It is a folder, and HTTP cannot list one. Use a list of URLs or a saved index.";
      if ((status == 401 || status == 403) && is_on_hub(what_->url)) {
        return "Check the name. A private or gated data set needs HF_TOKEN, with access to it.";
      }
      return status == 401 || status == 403
                 ? "Check the URL's password or signature, and its expiry."
                 : "Check the URL.";
    }
    if (status == 404) return "Check the bucket's name, and AWS_ENDPOINT_URL.";
    if (code_ == "RequestTimeTooSkewed") return "Set this machine's clock.";
    if (code_ == "InvalidObjectState") return "Restore the object from its archive.";
    return (status == 403 && !account_.pays_for_requests
                ? "If the bucket is Requester Pays, AWS_REQUEST_PAYER=requester agrees to pay.\n  "
                : "") +
           (account_.keys.key_id.empty() ? account_.remedy_without_keys
                                         : "Check the credentials, AWS_REGION, and that they may "
                                           "get and list these objects.");
  }

  const Fetch* what_;
  const BytesReceiver* receive_;
  bool is_s3_;
  std::string bucket_;
  AwsAccount account_;
  bool has_moved_ = false;
  bool has_renewed_ = false;
  /// What earlier answers have brought of the range, and their version.
  std::uint64_t done_ = 0;
  std::string version_;
  /// Of the latest exchange.
  std::string code_;
  std::string region_;
  /// A web server redirects a folder's URL to one that ends in a slash.
  bool is_folder_ = false;
  std::uint64_t bytes_to_skip_ = 0;
  std::uint64_t range_bytes_ = 0;
  std::uint64_t delivered_ = 0;
};

}  // namespace

bool may_be_same_version(std::string_view one, std::string_view other) {
  const auto opaque = [](std::string_view tag) {
    return tag.substr(tag.starts_with("W/") ? 2 : 0);
  };
  return one.empty() || other.empty() || opaque(one) == opaque(other);
}

Reply fetch(const Fetch& what, const BytesReceiver& receive) {
  require_http(what.url);
  if (is_s3_url(what.url) && !split_url(what.url).user.empty()) {
    fail<RemoteError>("cannot read {}: an S3 URL takes no keys.\n  Set AWS_ACCESS_KEY_ID.",
                      what.url);
  }
  return Fetcher(what, receive).run();
}

}  // namespace pinfeed::storage
