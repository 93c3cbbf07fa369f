// Stands in for s3_page.cpp in a build without pugixml, in which no page can arrive.

#include "remote/http.hpp"
#include "remote/s3_page.hpp"

namespace pinfeed::storage {

S3Page parse_s3_page(std::string_view /*xml*/, std::string_view folder) {
  require_http(folder);
  return {};
}

}  // namespace pinfeed::storage
