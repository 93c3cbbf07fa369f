#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <list>
#include <map>

#include <pinfeed/detail/host_limits.hpp>
#include <pinfeed/detail/settings.hpp>

#include "engine/gpu_locality.hpp"
#include "loader/datasets.hpp"
#include "loader/processes.hpp"
#include "support/files.hpp"
#include "support/variable.hpp"

namespace pinfeed::test {
namespace {

using Variables = std::map<std::string, std::string>;

struct Launch {
  std::vector<std::int64_t> share;
  std::vector<std::string> warnings;
  int ranks_on_node;
};

/// What a loader over 8 samples does under these variables. `more` wins over `variables`.
Launch launch(const Variables& variables, Variables more = {}, LoaderOptions options = {}) {
  more.insert(variables.begin(), variables.end());
  std::list<ScopedVariable> set;
  for (const auto& [name, value] : more) set.emplace_back(name.c_str(), value.c_str());
  const CapturedLog log;
  options.num_workers = 0;
  return {indices_of(DataLoader(Counting{8}, options).epoch(0)), log.warnings(),
          detail::ranks_on_node()};
}

/// As `srun -n 4 --pty bash` sets them.
Variables slurm_shell() {
  return {{"SLURM_PROCID", "0"},
          {"SLURM_STEP_NUM_TASKS", "4"},
          {"SLURM_STEP_TASKS_PER_NODE", "4"},
          {"SLURM_PTY_PORT", "40405"}};
}

TEST(SlurmShell, ReadsAllTheDataOnAllItsCoresAndSaysWhy) {
  for (const Variables& pmi2 : {Variables{}, Variables{{"PMI_RANK", "0"}, {"PMI_SIZE", "4"}}}) {
    const Launch script = launch(slurm_shell(), pmi2);
    EXPECT_EQ(script.share, first_numbers(8));
    EXPECT_EQ(script.ranks_on_node, 1);
    EXPECT_THAT(script.warnings, ElementsAre(says(" is 4", "srun --pty", "reads all the data")));
  }
}

TEST(SlurmShell, LeavesTheRanksOfALauncherThatIsTypedIntoItTheirShares) {
  const Variables mpiexec{{"PMI_RANK", "0"}, {"PMI_SIZE", "4"}, {"MPI_LOCALNRANKS", "2"}};
  EXPECT_THAT(launch(slurm_shell(), mpiexec).share, ElementsAre(0, 4));
  EXPECT_THAT(launch(slurm_shell(), {{"RANK", "0"}, {"WORLD_SIZE", "2"}}).share,
              ElementsAre(0, 2, 4, 6));
  EXPECT_THAT(launch(slurm_shell(), {{"SLURM_PROCID", "1"}}).share, ElementsAre(1, 5));
  EXPECT_THAT(launch(slurm_shell(), {{"SLURM_TASK_PID", std::to_string(getpid())}}).share,
              ElementsAre(0, 4));
}

TEST(SlurmShell, IsToldFromARanksWrapperScriptByItsTerminal) {
  in_child([] {
    ASSERT_GT(setsid(), 0);
    const Variables task{{"SLURM_TASK_PID", std::to_string(getpid())}};
    in_child([&] { EXPECT_THAT(launch(slurm_shell(), task).share, ElementsAre(0, 4)); });

    const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    if (terminal < 0 || unlockpt(terminal) != 0) GTEST_SKIP() << "there are no pseudo-terminals";
    ASSERT_GE(open(ptsname(terminal), O_RDWR), 0);
    std::signal(SIGHUP, SIG_IGN);
    in_child([&] { EXPECT_EQ(launch(slurm_shell(), task).share, first_numbers(8)); });
  });
}

TEST(Launcher, PmiComesBeforeTheSlurmStepThatStartedItsProxies) {
  const Launch rank = launch({{"PMI_RANK", "3"}, {"PMI_SIZE", "4"}, {"MPI_LOCALNRANKS", "2"}},
                             {{"SLURM_PROCID", "1"}, {"SLURM_STEP_NUM_TASKS", "2"}});
  EXPECT_THAT(rank.share, ElementsAre(3, 7));
  EXPECT_EQ(rank.ranks_on_node, 2);
  EXPECT_THAT(rank.warnings, IsEmpty());
}

TEST(Launcher, AHintOfMoreRanksIsAnErrorUnlessTheWorldSizeIsGiven) {
  for (const char* name : {"WORLD_SIZE", "LOCAL_WORLD_SIZE", "RANK", "LOCAL_RANK", "PMI_RANK",
                           "PMI_SIZE", "PMIX_RANK", "MV2_COMM_WORLD_SIZE", "SLURM_PROCID"}) {
    EXPECT_THAT(error_of([&] {
                  launch({{name, "2"}});
                }),
                says(std::string(name) + " is 2", "set world_size to 1"));
    EXPECT_EQ(launch({{name, "2"}}, {}, {.world_size = 1}).share, first_numbers(8));
  }
  EXPECT_THAT(launch({{"RANK", "0"}, {"WORLD_SIZE", "2"}, {"PMI_SIZE", "4"}}).warnings,
              ElementsAre(says("PMI_SIZE is 4, but WORLD_SIZE is 2", "only 2 ranks")));
  EXPECT_THAT(error_of([] {
                launch({{"RANK", "0"}, {"WORLD_SIZE", "2"}, {"LOCAL_RANK", "2"}});
              }),
              says("LOCAL_RANK is 2, but WORLD_SIZE is 2"));
  EXPECT_THAT(error_of([] {
                launch(slurm_shell(), {{"LOCAL_RANK", "1"}});
              }),
              says("LOCAL_RANK is 1"));
  EXPECT_THAT(launch({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}, {"LOCAL_RANK", "0"}}).warnings,
              IsEmpty());
}

TEST(Launcher, CoresAreDividedAmongTheRanksOnce) {
  using detail::cores_of_rank;
  EXPECT_EQ(cores_of_rank(128, 128, 128, 8), 16) << "torchrun";
  EXPECT_EQ(cores_of_rank(32, 128, 32, 4), 8) << "torchrun in a job's share of the machine";
  EXPECT_EQ(cores_of_rank(16, 128, 128, 8), 16) << "--numa-binding=exclusive";
  EXPECT_EQ(cores_of_rank(64, 128, 128, 8), 16) << "--numa-binding=socket";
  EXPECT_EQ(cores_of_rank(8, 128, 128, 8), 8) << "--numa-binding=core-complex";
  EXPECT_EQ(cores_of_rank(16, 128, std::nullopt, 8), 16) << "srun --cpus-per-task";
  EXPECT_EQ(cores_of_rank(128, 128, std::nullopt, 8), 16) << "mpirun --bind-to none";
}

/// As in a DGX A100, pairs of GPUs share a NUMA node, and other nodes have none. Each has 4 CPUs.
class PairedGpus : public ::testing::Test {
 protected:
  PairedGpus() {
    root_.write("sys/devices/system/node/online", "0-3\n");
    for (int cpu = 0; cpu < 16; ++cpu) {
      cpus_.push_back(cpu);
      root_.write(
          "sys/devices/system/node/node" + std::to_string(cpu / 4) + "/cpu" + std::to_string(cpu),
          "");
    }
    add_device("07", "0x10de", "0x030200", 1);
    add_device("0f", "0x10de", "0x030200", 1);
    add_device("87", "0x10de", "0x030200", 3);
    add_device("90", "0x10de", "0x030200", 3);
    add_device("c4", "0x10de", "0x068000", 1);  // an NVSwitch
    add_device("02", "0x1a03", "0x030000", 1);  // the management console's display
  }

  detail::GpuLocality locate(int workers) const {
    return detail::locate_pci_device("0000:0F:00.0", cpus_, workers, root_.path());
  }

 private:
  void add_device(const std::string& bus, const char* vendor, const char* kind, int node) const {
    const std::string folder = "sys/bus/pci/devices/0000:" + bus + ":00.0/";
    root_.write(folder + "vendor", vendor);
    root_.write(folder + "class", kind);
    root_.write(folder + "numa_node", std::to_string(node));
  }

  TempFolder root_;
  std::vector<int> cpus_;
};

TEST_F(PairedGpus, KeepWorkersToTheirNodeOnlyIfItHasCoresForEveryRanksWorkers) {
  const ScopedVariable one_a_gpu("LOCAL_WORLD_SIZE", "4");
  EXPECT_THAT(locate(2).cpus, ElementsAre(4, 5, 6, 7));
  EXPECT_THAT(locate(4).cpus, IsEmpty());
  EXPECT_EQ(locate(4).numa_node, 1);
  const ScopedVariable two_a_gpu("LOCAL_WORLD_SIZE", "8");
  EXPECT_THAT(locate(2).cpus, IsEmpty());
  EXPECT_THAT(locate(1).cpus, SizeIs(4));
}

TEST_F(PairedGpus, BindNeitherWorkersNorMemoryWhenToldNotTo) {
  const ScopedVariable off("PINFEED_NUMA", "0");
  EXPECT_THAT(locate(1).cpus, IsEmpty());
  EXPECT_EQ(locate(1).numa_node, -1);
}

}  // namespace
}  // namespace pinfeed::test
