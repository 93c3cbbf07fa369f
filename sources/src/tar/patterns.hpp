#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace pinfeed::sources {

/// "a{08..10}{x,y}" becomes a08x, a08y, a09x and so on, as in a shell.
void expand_braces(std::string_view pattern, const std::function<void(const std::string&)>& take);

/// The files that `pattern` stands for. Throws Error if a part of it matches nothing.
std::vector<std::string> find_shards(const std::string& pattern);

}  // namespace pinfeed::sources
