#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string_view>

#include <pinfeed/detail/host_limits.hpp>
#include <pinfeed/detail/launcher.hpp>
#include <pinfeed/detail/parse.hpp>

namespace pinfeed::detail {
namespace {

std::optional<LaunchedRank> read_pair(const char* rank_name, const char* world_size_name) {
  const auto rank = integer_variable(rank_name);
  const auto world_size = integer_variable(world_size_name);
  if (!rank || !world_size) return std::nullopt;
  return LaunchedRank{*rank, *world_size, world_size_name};
}

/// False also if the process cannot be seen, as from a container.
bool lacks_terminal(int pid) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line);
  std::istringstream after_name(line.substr(line.rfind(')') + 1));
  std::string unused;
  int terminal = 0;
  return after_name >> unused >> unused >> unused >> unused >> terminal && terminal == 0;
}

}  // namespace

std::optional<int> integer_variable(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? std::nullopt : parse_number<int>(text);
}

bool is_in_slurm_shell() {
  if (std::getenv("SLURM_PTY_PORT") == nullptr) return false;
  if (integer_variable("SLURM_PROCID").value_or(0) != 0) return false;
  // The ranks of an srun that is typed into that shell inherit the variable, but no terminal.
  const auto task = integer_variable("SLURM_TASK_PID");
  return !task || (*task != getpid() && !lacks_terminal(*task));
}

std::optional<LaunchedRank> launched_rank() {
  if (const auto torchrun = read_pair("RANK", "WORLD_SIZE")) return torchrun;
  if (const auto mpi = read_pair("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")) return mpi;
  const auto pmi = read_pair("PMI_RANK", "PMI_SIZE");
  // The step's count: an sbatch script that runs one program without srun sees SLURM_NTASKS too,
  // and must not train on a share of the data.
  const auto slurm = read_pair("SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
  if (!is_in_slurm_shell()) return pmi ? pmi : slurm;
  // srun --mpi=pmi2 gives the shell PMI's pair too. Only mpiexec sets the local count.
  const bool is_the_shells =
      pmi && slurm && pmi->world_size == slurm->world_size && !integer_variable("MPI_LOCALNRANKS");
  return is_the_shells ? std::nullopt : pmi;
}

std::optional<RankHint> hint_of_more_ranks(int world_size) {
  const auto first_of = [&](std::initializer_list<const char*> names, bool is_of_outer_job) {
    for (const char* name : names) {
      const std::string_view text(name);
      const bool is_count = text.ends_with("SIZE") || text.ends_with("TASKS");
      const int value = integer_variable(name).value_or(0);
      if (is_count ? value > world_size : value >= world_size) {
        return std::optional(RankHint{fmt::format("{} is {}", name, value), is_of_outer_job});
      }
    }
    return std::optional<RankHint>();
  };
  if (auto hint = first_of({"WORLD_SIZE", "LOCAL_WORLD_SIZE", "RANK", "LOCAL_RANK"}, false))
    return hint;
  return first_of(
      {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS",
       "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"},
      launched_rank() || is_in_slurm_shell());
}

int ranks_on_node() {
  for (const char* name : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}) {
    if (const auto count = integer_variable(name)) return std::max(1, *count);
  }
  const char* per_node = std::getenv("SLURM_STEP_TASKS_PER_NODE");
  if (per_node == nullptr || is_in_slurm_shell()) return 1;
  // Written as "4(x2),3". The first node has the most.
  const std::string_view digits(per_node);
  int count = 1;
  std::from_chars(digits.begin(), digits.end(), count);
  return std::max(1, count);
}

}  // namespace pinfeed::detail
