#include "remote/s3_page.hpp"

#include <algorithm>
#include <pugixml.hpp>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/url_messages.hpp>

namespace pinfeed::storage {

S3Page parse_s3_page(std::string_view xml, std::string_view folder) {
  const auto require = [&](bool is_sound) {
    if (is_sound) return;
    fail<RemoteError>("cannot list {}: the answer is not an S3 listing.\n  Check AWS_ENDPOINT_URL.",
                      folder);
  };
  pugi::xml_document document;
  require(document.load_buffer(xml.data(), xml.size(), pugi::parse_default, pugi::encoding_utf8));
  const pugi::xml_node result = document.child("ListBucketResult");
  require(!result.empty());
  const bool is_encoded = result.child_value("EncodingType") == std::string_view("url");
  const auto key = [&](std::string text) {
    if (!is_encoded) return text;
    std::ranges::replace(text, '+', ' ');
    return percent_decoded(text);
  };

  S3Page page;
  for (const pugi::xml_node& object : result.children("Contents")) {
    const auto size = detail::parse_number<std::uint64_t>(object.child_value("Size"));
    require(size.has_value());
    // In a header an ETag has quotes, and some stores list it without them.
    std::string version = object.child_value("ETag");
    if (!version.empty() && !version.ends_with('"')) version = fmt::format("\"{}\"", version);
    page.entries.push_back({key(object.child_value("Key")), size.value_or(0), std::move(version)});
  }
  for (const pugi::xml_node& subfolder : result.children("CommonPrefixes")) {
    page.entries.push_back({key(subfolder.child_value("Prefix"))});
  }
  if (result.child("IsTruncated").text().as_bool()) {
    page.next_token = result.child_value("NextContinuationToken");
    require(!page.next_token.empty());
  }
  return page;
}

}  // namespace pinfeed::storage
