// Stands in for http.cpp in a build without libcurl.

#include <pinfeed/detail/url_messages.hpp>

#include "remote/http.hpp"

namespace pinfeed::storage {

void require_http(std::string_view url) {
  fail(
      "cannot read {}: this pinfeed was built without libcurl.\n  Install libcurl4-openssl-dev and "
      "libpugixml-dev, and build it again.",
      url);
}

HttpResponse http_get(const HttpRequest& request, const BodyReceiver& /*receive*/) {
  require_http(request.url);
  return {};
}

}  // namespace pinfeed::storage
