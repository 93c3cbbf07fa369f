// URLs, alone and inside messages, and the headers of an answer.
// library: storage

#include <pinfeed/detail/url.hpp>

#include "harness.hpp"
#include "remote/http_rules.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace pinfeed;
  return fuzz::accept_or_refuse(data, size, [](std::string_view text) {
    fuzz::require(storage::percent_decoded(storage::percent_encoded(text)) == text,
                  "decoding undoes encoding");
    fuzz::require(storage::percent_decoded(text).size() <= text.size(), "decoding adds nothing");
    fuzz::require(storage::without_secrets(text).size() <= text.size(), "hiding adds nothing");
    const std::string header(text);
    storage::parse_content_range(text);
    storage::coding_of(text, "a.gz");
    storage::s3_error_field(text, "Code");
    fuzz::require(
        storage::asked_pause_seconds({.status = 429, .headers = {{"ratelimit", header}}}) >= 0,
        "no pause is negative");
    storage::refuse_other_scheme(text);
    if (!storage::is_url(text)) return;
    const auto [scheme, user, host, path, query] = storage::split_url(text);
    std::string joined;
    for (const std::string_view part : {scheme, user, host, path, query}) joined += part;
    fuzz::require(text.starts_with(joined), "the parts make up the URL");
    const std::string open = storage::public_path(text);
    fuzz::require(storage::split_url(open).user.empty() && storage::split_url(open).query.empty(),
                  "a public URL has no secrets");
    const std::string below = storage::url_below(storage::folder_of_url(text), text);
    fuzz::require(storage::split_url(below).host == host, "no name leads to another host");
    const std::string stored = storage::storable_url(text);
    fuzz::require(storage::storable_url(stored) == stored, "what is stored has no secret left");
  });
}
