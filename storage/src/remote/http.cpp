#include "remote/http.hpp"

#include <curl/curl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <exception>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/read_scope.hpp>
#include <pinfeed/detail/url_messages.hpp>

#include "process_local.hpp"

namespace pinfeed::storage {
namespace {

/// Keeps a fork from happening while a thread is inside libcurl, where it may hold a lock of the
/// TLS library that the child would wait on for ever.
class ForkGate {
 public:
  static std::shared_lock<std::shared_mutex> enter() {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] { pthread_atfork(close, open, nullptr); });
    auto& gate = process_local<ForkGate>();
    const std::lock_guard turn(gate.turn_);
    if (!std::exchange(gate.is_started_, true)) curl_global_init(CURL_GLOBAL_DEFAULT);
    return std::shared_lock(gate.inside_);
  }

 private:
  static void close() {
    auto& gate = process_local<ForkGate>();
    gate.turn_.lock();
    gate.inside_.lock();
  }
  static void open() {
    auto& gate = process_local<ForkGate>();
    gate.inside_.unlock();
    gate.turn_.unlock();
  }

  /// Without it, busy threads would keep a fork waiting.
  std::mutex turn_;
  std::shared_mutex inside_;
  bool is_started_ = false;
};

/// A thread's open connections. A forked child leaves those that it inherited untouched.
class Connections {
 public:
  ~Connections() {
    if (pid_ != getpid()) return;
    const auto inside = ForkGate::enter();
    curl_multi_cleanup(multi_);
  }

  CURLM* get() {
    if (pid_ != getpid()) multi_ = nullptr;
    pid_ = getpid();
    if (multi_ == nullptr) multi_ = curl_multi_init();
    return multi_;
  }

 private:
  pid_t pid_ = 0;
  CURLM* multi_ = nullptr;
};

const char* remedy_for(CURLcode code) {
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return "If the server has a certificate of your own, name its authority's file in "
             "SSL_CERT_FILE.";
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
      return "Check the URL.";
    default:
      return "";
  }
}

bool is_readable(const char* path) { return access(path, R_OK) == 0; }

/// The host's file of trusted certificates, or null if libcurl's own choice will do. The libcurl in
/// the wheel was built on another machine. Where the host has none, it is the one to install.
const char* host_certificates() {
  const char* const built_in = curl_version_info(CURLVERSION_NOW)->cainfo;
  if (built_in == nullptr || is_readable(built_in)) return nullptr;
  static constexpr std::array kFiles{
      "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch
      "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Red Hat, Fedora, Amazon
      "/etc/pki/tls/certs/ca-bundle.crt",                   // their older name
      "/etc/ssl/ca-bundle.pem"};                            // SUSE
  const auto* const found = std::ranges::find_if(kFiles, is_readable);
  return found != kFiles.end() ? *found : kFiles.front();
}

class Transfer {
 public:
  explicit Transfer(const BodyReceiver& receive) : receive_(&receive) {}
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    const auto inside = ForkGate::enter();
    curl_multi_remove_handle(multi_, easy_);
    curl_easy_cleanup(easy_);
    curl_slist_free_all(headers_);
    curl_url_cleanup(url_);
  }

  HttpResponse run(const HttpRequest& request) {
    start(request);
    auto heard = std::chrono::steady_clock::now();
    while (!advance()) {
      curl_multi_poll(multi_, nullptr, 0, static_cast<int>(kCheckInterval.count()), nullptr);
      check_patience();
      const auto now = std::chrono::steady_clock::now();
      if (std::exchange(has_news_, false)) heard = now;
      if (now - heard > std::chrono::seconds(request.timeout_seconds)) {
        response_.failure = fmt::format("nothing arrived for {} s", request.timeout_seconds);
        break;
      }
    }
    if (exception_) std::rethrow_exception(exception_);
    return std::move(response_);
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(easy_, option, value);
  }

  void start(const HttpRequest& request) {
    thread_local Connections connections;
    const auto inside = ForkGate::enter();
    multi_ = connections.get();
    easy_ = curl_easy_init();
    if (multi_ == nullptr || easy_ == nullptr) throw std::bad_alloc();
    for (const std::string& line : request.headers) {
      headers_ = curl_slist_append(headers_, line.c_str());
    }
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_HTTPHEADER, headers_);
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    // Each thread has one request at a time, so HTTP/2 would add only its flow control.
    set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
    set(CURLOPT_USERAGENT, "pinfeed");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_BUFFERSIZE, 256L << 10);
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_HEADERFUNCTION, &Transfer::on_header);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &Transfer::on_body);
    set(CURLOPT_WRITEDATA, this);
    trust(request);
    if (!request.key_id.empty()) {
      set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", request.region).c_str());
      set(CURLOPT_USERNAME, request.key_id.c_str());
      set(CURLOPT_PASSWORD, request.secret_key.c_str());
    }
    if (request.keeps_dots) keep_dots_in_path(request.url);
    curl_multi_add_handle(multi_, easy_);
  }

  /// Newer libcurls refuse to sign under CURLOPT_PATH_AS_IS.
  void keep_dots_in_path(const std::string& url) {
    url_ = curl_url();
    // Otherwise the transfer fails on the same URL, and says why.
    if (curl_url_set(url_, CURLUPART_URL, url.c_str(), CURLU_PATH_AS_IS) == CURLUE_OK) {
      set(CURLOPT_CURLU, url_);
    }
  }

  void trust(const HttpRequest& request) {
    static const char* const host = host_certificates();
    const std::string& folder = request.certificate_folder;
    if (!folder.empty()) set(CURLOPT_CAPATH, folder.c_str());
    if (!request.certificates.empty()) {
      set(CURLOPT_CAINFO, request.certificates.c_str());
    } else if (host != nullptr) {
      set(CURLOPT_CAINFO, host);
    }
  }

  /// True once the exchange is over.
  bool advance() {
    const auto inside = ForkGate::enter();
    int count = 0;
    curl_multi_perform(multi_, &count);
    const CURLMsg* end = curl_multi_info_read(multi_, &count);
    if (end == nullptr) return false;
    if (const CURLcode code = end->data.result; code != CURLE_OK && !is_declined_) {
      response_.failure = error_[0] != '\0' ? error_.data() : curl_easy_strerror(code);
      response_.remedy = remedy_for(code);
    }
    const char* redirect = nullptr;
    curl_easy_getinfo(easy_, CURLINFO_REDIRECT_URL, &redirect);
    if (redirect != nullptr) response_.redirect = redirect;
    curl_off_t seconds = 0;
    curl_easy_getinfo(easy_, CURLINFO_RETRY_AFTER, &seconds);
    response_.retry_after_seconds = static_cast<double>(seconds);
    return true;
  }

  static std::size_t on_header(char* data, std::size_t /*one*/, std::size_t size, Transfer* self) {
    const std::string_view line(data, size);
    self->has_news_ = true;
    if (line.starts_with("HTTP/")) {
      const std::string_view status = line.substr(line.find(' ') + 1, 3);
      self->response_ = {.status = detail::parse_number<int>(status).value_or(0)};
    } else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
      std::string& value = self->response_.headers[detail::ascii_lower(line.substr(0, colon))];
      const std::string_view more = detail::trimmed(line.substr(colon + 1));
      if (value != more) value.append(value.empty() ? "" : ", ").append(more);
    }
    return size;
  }

  static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, Transfer* self) {
    self->has_news_ = true;
    try {
      if ((*self->receive_)(self->response_, {data, size})) return size;
    } catch (...) {
      self->exception_ = std::current_exception();
    }
    self->is_declined_ = true;
    return CURL_WRITEFUNC_ERROR;
  }

  const BodyReceiver* receive_;
  CURLM* multi_ = nullptr;
  CURL* easy_ = nullptr;
  CURLU* url_ = nullptr;
  curl_slist* headers_ = nullptr;
  std::array<char, CURL_ERROR_SIZE> error_{};
  HttpResponse response_;
  std::exception_ptr exception_;
  bool is_declined_ = false;
  bool has_news_ = false;
};

}  // namespace

void require_http(std::string_view /*url*/) {}

HttpResponse http_get(const HttpRequest& request, const BodyReceiver& receive) {
  return Transfer(receive).run(request);
}

}  // namespace pinfeed::storage
