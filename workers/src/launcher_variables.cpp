#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include <pinfeed/detail/host_limits.hpp>
#include <pinfeed/detail/parse.hpp>

namespace pinfeed::detail {

std::optional<int> integer_variable(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? std::nullopt : parse_number<int>(text);
}

int ranks_on_node() {
  for (const char* name : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"}) {
    if (const auto count = integer_variable(name)) return std::max(1, *count);
  }
  // Written as "4(x2),3". The first node has the most.
  const char* per_node = std::getenv("SLURM_STEP_TASKS_PER_NODE");
  const std::string_view digits(per_node != nullptr ? per_node : "");
  int count = 1;
  std::from_chars(digits.begin(), digits.end(), count);
  return std::max(1, count);
}

}  // namespace pinfeed::detail
