#pragma once

#include <string>
#include <string_view>

namespace pinfeed::storage {

/// The scheme and the host in lower case, without the scheme's usual port.
std::string origin_of(std::string_view url);

/// Whether a redirect stays on its server. It may change from http to https.
bool is_same_server(std::string_view from, std::string_view to);

/// Where `url` last led in this process, or nothing.
std::string last_redirect(const std::string& url);
void note_redirect(const std::string& url, const std::string& end);

}  // namespace pinfeed::storage
