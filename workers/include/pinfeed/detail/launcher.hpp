#pragma once

#include <optional>
#include <string>

// What the variables of torchrun, MPI and Slurm say about this process's place among the ranks.

namespace pinfeed::detail {

struct LaunchedRank {
  int rank = 0;
  int world_size = 1;
  /// The name of the variable that gave the world size.
  const char* source = "";
};

/// From the innermost launcher that has set both of its variables.
std::optional<LaunchedRank> launched_rank();

struct RankHint {
  /// As "LOCAL_RANK is 3".
  std::string text;
  /// It is from the shell of `srun --pty`, or from a launcher that started this job's own launcher.
  bool is_of_outer_job = false;
};

/// A variable that speaks of more ranks than `world_size`.
std::optional<RankHint> hint_of_more_ranks(int world_size);

/// Whether this process was started from the shell of `srun --pty`. That shell is task 0 of a step
/// whose other tasks do not run what is typed into it.
bool is_in_slurm_shell();

}  // namespace pinfeed::detail
