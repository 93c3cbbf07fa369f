#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <numeric>

#include <pinfeed/file_list.hpp>

#include "loader/datasets.hpp"
#include "loader/processes.hpp"
#include "support/files.hpp"
#include "support/variable.hpp"

namespace pinfeed::test {
namespace {

std::size_t heap_bytes() {
#if __GLIBC_PREREQ(2, 33)
  return mallinfo2().uordblks;
#else
  return static_cast<unsigned>(mallinfo().uordblks);
#endif
}

std::vector<pid_t> own_family() {
  std::vector<pid_t> family = descendants_of(getpid());
  family.push_back(getpid());
  return family;
}

template <class Measure>
auto sum_over(const std::vector<pid_t>& processes, Measure measure) {
  decltype(measure(0)) sum{};
  for (const pid_t pid : processes) sum += measure(pid);
  return sum;
}

/// The signal masks, affinity, limits and priority that a host program may have set.
std::string process_settings() {
  std::string text = read_file("/proc/self/limits") + std::to_string(getpriority(PRIO_PROCESS, 0));
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    for (const char* key : {"SigBlk", "SigIgn", "SigCgt", "Cpus_allowed", "Umask", "Name"}) {
      if (line.starts_with(key)) text += line;
    }
  }
  return text;
}

int sum_with_openmp() {
  int sum = 0;
#pragma omp parallel for num_threads(2) reduction(+ : sum)
  for (int i = 0; i < 100; ++i) sum += i;
  return sum;
}

TEST(HostProgram, MayKeepThousandsOfBatchesWithFewDescriptors) {
  in_child([] {
    const rlimit few{256, 256};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
    DataLoader loader(Counting{5000, 16'400}, {.num_workers = 2});
    const std::size_t descriptors = descriptors_of(getpid()).size();
    std::vector<Batch> kept;
    for (const Batch& batch : loader.epoch(0)) kept.push_back(batch);
    ASSERT_THAT(kept, SizeIs(5000));
    EXPECT_THAT(descriptors_of(getpid()), SizeIs(descriptors));
    EXPECT_TRUE(std::all_of(kept.begin(), kept.end(), holds_its_samples));
  });
}

TEST(HostProgram, MayAllocateAndLogInAThreadWhileLoadersComeAndGo) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer's own allocator may be inherited locked";
#endif
  std::mutex sink_mutex;
  const LogSink before =
      set_log_sink([&](LogLevel, std::string_view) { const std::lock_guard lock(sink_mutex); });
  {
    const std::jthread noise([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        detail::log(LogLevel::info, std::string(5000, 'x'));
        std::this_thread::yield();
      }
    });
    const auto use_a_loader = [] {
      const Counting logging{2, 4, [](std::size_t) {
                               close(STDERR_FILENO);
                               detail::log(LogLevel::info, "from a worker");
                             }};
      DataLoader loader(logging, {.batch_size = 2, .num_workers = 1, .timeout = Ms(20'000)});
      ASSERT_THAT(indices_of(loader.epoch(0)), SizeIs(2));
    };
    use_a_loader();
    const auto counts = [] {
      return std::tuple(descriptors_of(getpid()).size(), thread_count(), shared_mappings());
    };
    const auto counts_before = counts();
    const std::size_t heap_before = heap_bytes();
    for (int i = 0; i < 500; ++i) use_a_loader();
    EXPECT_TRUE(eventually([&] { return counts() == counts_before; }));
    EXPECT_LT(heap_bytes(), heap_before + 200'000);
    EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "a child is left, alive or not";
  }
  set_log_sink(before);
}

TEST(HostProgram, ThatUsedOpenMpGetsBatchesOrATimeoutThatSuggestsThreads) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer cannot see libgomp's synchronisation";
#endif
  in_child([] {
    ASSERT_EQ(sum_with_openmp(), 4950);
    const Counting parallel{4, 4, [](std::size_t) { sum_with_openmp(); }};
    DataLoader loader(parallel, {.num_workers = 1, .timeout = Ms(1000)});
    try {
      EXPECT_EQ(indices_of(loader.epoch(0)), first_numbers(4));
    } catch (const WorkerError& error) {
      EXPECT_THAT(error.what(),
                  says("worker 0 (pid ", "sample 0 (file-0)", "OpenMP", "thread workers"));
    }
    DataLoader threads(parallel, {.num_workers = 1, .worker_mode = WorkerMode::thread});
    EXPECT_EQ(indices_of(threads.epoch(0)), first_numbers(4));
  });
}

TEST(HostProgram, LeavesNoChildBehindWhateverSignalEndsIt) {
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    const auto loads = shared_atomic<int>();
    const auto bystander = shared_atomic<pid_t>();
    const auto is_over = shared_atomic<bool>();
    const pid_t host = start_child([&] {
      DataLoader loader(Counting{100, 4,
                                 [&](std::size_t index) {
                                   ++*loads;
                                   if (index == 0) sleep_forever();
                                 }},
                        {.batch_size = 2, .num_workers = 2, .prefetch_batches = 2});
      // It holds the loader's socket open, so the fork server cannot go by that.
      *bystander = start_child([&] { eventually([&] { return is_over->load(); }, Ms(60'000)); });
      loader.epoch(0).next();
    });
    ASSERT_TRUE(eventually([&] { return *loads == 4; }));
    std::vector<pid_t> children = descendants_of(host);
    std::erase(children, *bystander);
    EXPECT_THAT(children, SizeIs(3));
    ASSERT_TRUE(signal_descendant(host, signal));
    waitpid(host, nullptr, 0);
    EXPECT_TRUE(eventually(
        [&] { return std::none_of(children.begin(), children.end(), is_running); }, Ms(2000)));
    *is_over = true;
  }
}

TEST(HostProgram, ThatHandlesASignalToItsWholeJobKeepsItsLoader) {
  in_child([] {
    ASSERT_EQ(setpgid(0, 0), 0) << "the group must hold only this process and its children";
    const auto handled = shared_atomic<int>();
    static std::atomic<int>* count = handled.get();
    for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { ++*count; });
    const CapturedLog log;
    DataLoader loader(Counting{}, {.num_workers = 2});
    for (const int signal : {SIGINT, SIGTERM}) {
      indices_of(loader.epoch(0));
      kill(-getpid(), signal);
      EXPECT_EQ(indices_of(loader.epoch(1)), first_numbers(100));
      EXPECT_TRUE(signal != SIGINT || loader.stats().worker_restarts == 0);
    }
    EXPECT_EQ(*handled, 2) << "the host's handlers must not run in its children";
  });
}

TEST(HostProgram, MayMakeTheLoaderOnAThreadThatEndsAndIgnoreSigchld) {
  in_child([] {
    std::signal(SIGCHLD, SIG_IGN);
    const CapturedLog log;
    std::unique_ptr<DataLoader> loader;
    std::thread([&] {
      loader = std::make_unique<DataLoader>(Counting{}, LoaderOptions{.num_workers = 1});
    }).join();
    EXPECT_EQ(indices_of(loader->epoch(0)), first_numbers(100));
    ASSERT_TRUE(signal_descendant(loader->worker_pids()[0], SIGKILL));
    EXPECT_EQ(indices_of(loader->epoch(1)), first_numbers(100));
    loader.reset();
    EXPECT_THAT(descendants_of(getpid()), IsEmpty());
  });
}

TEST(HostProgram, MayForkAndDropItsCopyOfALoaderAndABatch) {
  auto loader = std::make_unique<DataLoader>(Counting{100, kWide},
                                             LoaderOptions{.batch_size = 4, .num_workers = 1});
  Batch batch = loader->epoch(0).next().value_or(Batch{});
  in_child([&] {
    EXPECT_TRUE(holds_its_samples(batch));
    EXPECT_THAT(error_of([&] { loader->epoch(1); }), says("another process"));
    batch = {};
    loader.reset();
  });
  EXPECT_TRUE(holds_its_samples(batch));
  EXPECT_EQ(indices_of(loader->epoch(1)), first_numbers(100));
}

TEST(HostProgram, SeesItsOwnOutputOnceAndAWorkersToo) {
  const TempFolder folder;
  const std::string path = folder.path() / "out";
  in_child([&] {
    ASSERT_NE(std::freopen(path.c_str(), "w", stdout), nullptr);
    std::printf("host ");
    const Counting printing{2, 4, [](std::size_t index) {
                              if (index == 0) std::printf("worker ");
                            }};
    DataLoader loader(printing, {.batch_size = 2, .num_workers = 2, .sampler = nullptr});
    loader.epoch(0).next();
  });
  EXPECT_THAT(read_file(path), ::testing::MatchesRegex("(worker )+host "));
}

TEST(HostProgram, WorkersHoldNoDescriptorOfAnotherLoader) {
  const auto worker_descriptors = [](DataLoader& loader) {
    indices_of(loader.epoch(0));
    return descriptors_of(loader.worker_pids()[0]).size();
  };
  DataLoader first(Counting{}, {.num_workers = 1});
  DataLoader second(Counting{}, {.num_workers = 1});
  EXPECT_EQ(worker_descriptors(second), worker_descriptors(first));
}

TEST(HostProgram, SharesOneIndexOfMillionsOfPathsAmongItsWorkers) {
  struct Paths {
    FileList files;
    std::size_t size() const { return files.size(); }
    Schema schema() const { return {{"length", DType::uint64}}; }
    void get(std::size_t index, Sample& out) const {
      out.field<std::uint64_t>("length")[0] = files.path(index).size();
    }
  };
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer's own memory would be measured";
#endif
  const Paths paths{
      FileList::from_paths(std::vector<std::string>(5'000'000, "n01440764/10026.JPEG"))};
  DataLoader loader(paths, {.batch_size = 10'000, .shuffle = true, .num_workers = 8});
  Epoch epoch = loader.epoch(0);
  ASSERT_THAT(loader.worker_pids(), SizeIs(8));
  for (int batch = 0; batch < 5; ++batch) epoch.next();
  const std::size_t early_bytes = sum_over(own_family(), pss_bytes);
  while (epoch.next()) {
  }
  EXPECT_EQ(loader.stats().samples, 5'000'000);
  EXPECT_LT(sum_over(own_family(), pss_bytes), early_bytes + paths.files.memory_bytes() / 10);
}

TEST(HostProgram, PaysNothingWhilePausedAndKeepsItsSettings) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer's own thread in each process would be measured";
#endif
  for (const WorkerMode mode : {WorkerMode::process, WorkerMode::thread}) {
    std::thread([] {}).join();  // glibc installs its own signal handlers with the first thread
    const std::string settings = process_settings();
    const auto loads = shared_atomic<int>();
    DataLoader loader(Counting{100, 4, [=](std::size_t) { ++*loads; }},
                      {.batch_size = 4, .num_workers = 4, .worker_mode = mode});
    loader.epoch(0).next();
    ASSERT_TRUE(eventually([&] { return *loads == 16; }));
    std::this_thread::sleep_for(Ms(200));
    const std::vector<pid_t> family = own_family();
    const double cpu_before = sum_over(family, cpu_seconds);
    std::this_thread::sleep_for(Ms(1000));
    EXPECT_LT(sum_over(family, cpu_seconds) - cpu_before, 0.01);
    EXPECT_EQ(process_settings(), settings);
  }
}

TEST(HostProgram, GetsWorkersForItsAffinityAndAWarningForFarMore) {
  in_child([] {
    const int cores = DataLoader(Counting{}).stats().workers;
    {
      const ScopedVariable ranks("LOCAL_WORLD_SIZE", "2");
      EXPECT_TRUE(cores == 32 ||
                  DataLoader(Counting{}, {.world_size = 1}).stats().workers <= (cores + 1) / 2);
    }
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    const CapturedLog log;
    EXPECT_EQ(DataLoader(Counting{}).stats().workers, 1);
    EXPECT_THAT(log.warnings(), IsEmpty());
    EXPECT_EQ(DataLoader(Counting{}, {.num_workers = 16}).stats().workers, 16);
    EXPECT_THAT(log.warnings(), ElementsAre(says("num_workers is 16", "1 core")));
  });
}

TEST(HostProgram, MayHaveClosedItsStandardStreams) {
  in_child([] {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(stream);
    DataLoader loader(Counting{}, {.batch_size = 4, .num_workers = 1});
    for (const Batch& batch : loader.epoch(0)) EXPECT_TRUE(holds_its_samples(batch));
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
      EXPECT_EQ(fcntl(stream, F_GETFD), -1);
  });
}

TEST(HostProgram, CtrlCReachesTheProgramsThatADataSetStarts) {
  const auto run_a_program = [](std::size_t) {
    const pid_t child = fork();
    if (child == 0) execl("/bin/sh", "sh", "-c", "kill -INT $$", nullptr);
    int status = 0;
    waitpid(child, &status, 0);
    if (!WIFSIGNALED(status)) throw Error("it ignored SIGINT");
  };
  EXPECT_THAT(indices_of(DataLoader(Counting{1, 4, run_a_program}, {.num_workers = 1}).epoch(0)),
              SizeIs(1));
}

TEST(HostProgram, ThatIsStoppedForLongerThanTheTimeoutGoesOnAfterwards) {
  const auto phase = shared_atomic<int>();
  const pid_t host = start_child([&] {
    const auto on_wait = [&] {
      if (++*phase == 1) raise(SIGSTOP);
    };
    DataLoader loader(Counting{1, 4, [&](std::size_t) { eventually([&] { return *phase > 3; }); }},
                      {.num_workers = 1, .timeout = Ms(2000), .on_wait = on_wait});
    EXPECT_TRUE(loader.epoch(0).next());
  });
  int status = -1;
  waitpid(host, &status, WUNTRACED);
  std::this_thread::sleep_for(Ms(2100));
  ASSERT_TRUE(signal_descendant(host, SIGCONT));
  waitpid(host, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace pinfeed::test
