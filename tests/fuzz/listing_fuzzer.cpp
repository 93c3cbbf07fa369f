// A page of an S3 listing.
// library: storage

#include "harness.hpp"
#include "remote/s3_page.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace pinfeed;
  return fuzz::accept_or_refuse(data, size, [](std::string_view xml) {
    for (const storage::RemoteEntry& entry : storage::parse_s3_page(xml, "s3://b").entries) {
      fuzz::require(entry.name.size() <= xml.size(), "a key comes from the page");
      fuzz::require(entry.version.empty() || entry.version.ends_with('"'), "an ETag has quotes");
    }
  });
}
