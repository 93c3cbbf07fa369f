#pragma once

#include <cstdio>

#include <nlohmann/json.hpp>

namespace pinfeed::cli {

using Json = nlohmann::ordered_json;

/// Prints ASCII only, so that no text can steer a terminal. Stray bytes become U+FFFD.
inline void print_json(const Json& object) {
  std::puts(object.dump(2, ' ', true, Json::error_handler_t::replace).c_str());
}

}  // namespace pinfeed::cli
