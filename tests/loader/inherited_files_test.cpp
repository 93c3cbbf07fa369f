#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "loader/datasets.hpp"
#include "loader/processes.hpp"
#include "support/files.hpp"

namespace pinfeed::test {
namespace {

/// Holds the numbers from 0 as int64, in a file that the test has open.
class OpenNumbers {
 public:
  explicit OpenNumbers(int flags) {
    const std::vector<std::int64_t> numbers = first_numbers(1000);
    path = folder_.write("numbers", {reinterpret_cast<const char*>(numbers.data()), 8000});
    descriptor = open(path.c_str(), flags);
  }
  OpenNumbers(const OpenNumbers&) = delete;
  OpenNumbers& operator=(const OpenNumbers&) = delete;
  ~OpenNumbers() { close(descriptor); }

  void seek(std::size_t index) const { lseek(descriptor, static_cast<off_t>(index * 8), SEEK_SET); }
  /// -1 at the end.
  std::int64_t next() const {
    std::int64_t number = 0;
    return read(descriptor, &number, 8) == 8 ? number : -1;
  }

  std::filesystem::path path;
  int descriptor = -1;

 private:
  TempFolder folder_;
};

struct Computed {
  std::size_t count;
  std::function<std::int64_t(std::size_t)> compute;

  std::size_t size() const { return count; }
  Schema schema() const { return {{"x", DType::int64}}; }
  void get(std::size_t index, Sample& out) const {
    out.field<std::int64_t>("x")[0] = compute(index);
  }
};

std::vector<std::int64_t> numbers_in(Epoch epoch) {
  std::vector<std::int64_t> numbers;
  for (const Batch& batch : epoch) {
    for (const std::int64_t number : values_of<std::int64_t>(batch["x"])) numbers.push_back(number);
  }
  return numbers;
}

/// Each worker reads on from wherever its offset stands.
StreamDataset stream_of(const OpenNumbers& file, bool repeatable) {
  struct Reader : StreamReader {
    explicit Reader(const OpenNumbers& numbers) : file(&numbers) {}
    bool next(Sample& out) override {
      return (out.field<std::int64_t>("x")[0] = file->next()) >= 0;
    }
    const OpenNumbers* file;
  };
  return {.schema = {{"x", DType::int64}},
          .open = [&file](const StreamPart&) { return std::make_unique<Reader>(file); },
          .repeatable = repeatable};
}

TEST(InheritedFile, GivesEachWorkerItsOwnRowEvenWhenAllSeekBeforeAnyReads) {
  const OpenNumbers file(O_RDONLY);
  std::filesystem::remove(file.path);
  const auto seeks = shared_atomic<int>();
  const Computed rows{2, [&](std::size_t index) {
                        file.seek(100 * index);
                        ++*seeks;
                        eventually([&] { return *seeks >= 2; });
                        return file.next();
                      }};
  const CapturedLog log;
  EXPECT_THAT(numbers_in(DataLoader(rows, {.num_workers = 2}).epoch(0)), ElementsAre(0, 100));
  EXPECT_THAT(log.warnings(), IsEmpty());
  EXPECT_EQ(file.next(), 0) << "the host's own offset has not moved";
}

TEST(InheritedFile, StartsWhereItStoodWhenTheLoaderWasMadeInAReplacementToo) {
  const OpenNumbers file(O_RDONLY);
  file.seek(7);
  const auto has_died = shared_atomic<bool>();
  const Computed rows{4, [&](std::size_t index) {
                        if (index == 2 && !has_died->exchange(true)) raise(SIGKILL);
                        return file.next();
                      }};
  const CapturedLog log;
  DataLoader loader(rows, {.num_workers = 1});
  file.seek(500);
  EXPECT_THAT(numbers_in(loader.epoch(0)), ElementsAre(7, 8, 7, 8));
  EXPECT_EQ(file.next(), 500);
}

TEST(InheritedFile, KeepsItsFlagsInAWorker) {
  const OpenNumbers plain(O_RDONLY | O_NOFOLLOW);
  const OpenNumbers flagged(O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  const auto flags = [&](std::size_t index) -> std::int64_t {
    const int descriptor = (index == 0 ? plain : flagged).descriptor;
    return fcntl(descriptor, F_GETFD) | (fcntl(descriptor, F_GETFL) & O_NONBLOCK);
  };
  const CapturedLog log;
  EXPECT_THAT(numbers_in(DataLoader(Computed{2, flags}, {.num_workers = 1}).epoch(0)),
              ElementsAre(0, FD_CLOEXEC | O_NONBLOCK));
  EXPECT_THAT(log.warnings(), IsEmpty());
}

TEST(InheritedFile, IsDividedAmongTheWorkersOfAStreamThatIsNotRepeatable) {
  const OpenNumbers file(O_RDONLY);
  DataLoader loader(stream_of(file, false), {.batch_size = 10, .num_workers = 2});
  EXPECT_THAT(numbers_in(loader.epoch(0)),
              ::testing::UnorderedElementsAreArray(first_numbers(1000)));
}

TEST(InheritedFile, IsRefusedInARepeatableStreamOfSeveralWorkers) {
  const OpenNumbers file(O_RDONLY);
  DataLoader several(stream_of(file, true), {.batch_size = 10, .num_workers = 2});
  EXPECT_THAT(error_of([&] { several.epoch(0).next(); }), says(file.path.string(), "open()"));
  DataLoader one(stream_of(file, true), {.batch_size = 10, .num_workers = 1});
  EXPECT_EQ(numbers_in(one.epoch(0)), first_numbers(1000));
}

TEST(InheritedFile, StaysSharedIfItIsStandardInput) {
  in_child([] {
    const OpenNumbers file(O_RDONLY);
    dup2(file.descriptor, STDIN_FILENO);
    const Computed rows{1, [](std::size_t) { return lseek(STDIN_FILENO, 80, SEEK_SET); }};
    numbers_in(DataLoader(rows, {.num_workers = 1}).epoch(0));
    EXPECT_EQ(file.next(), 10);
  });
}

void expect_that_seeks_are_refused(const OpenNumbers& file) {
  const Computed rows{50, [&](std::size_t index) { return file.seek(index + 1), file.next(); }};
  EXPECT_THAT([&] { numbers_in(DataLoader(rows, {.num_workers = 2}).epoch(0)); },
              ::testing::ThrowsMessage<WorkerError>(says(file.path.string(), "share", "pread")));
  EXPECT_EQ(numbers_in(DataLoader(rows, {.num_workers = 1}).epoch(0)).back(), 50);
  EXPECT_FALSE(indices_of(DataLoader(Counting{}, {.num_workers = 2}).epoch(0)).empty());
}

TEST(InheritedFile, ThatCannotBeOpenedAgainIsRefusedIfSeveralWorkersSeekInIt) {
  const OpenNumbers file(O_RDONLY);
  chmod(file.path.c_str(), 0);
  in_child([&] {
    constexpr uid_t kNobody = 65534;
    if (geteuid() == 0 && setuid(kNobody) != 0) GTEST_SKIP() << "root may open anything";
    expect_that_seeks_are_refused(file);
  });
}

TEST(InheritedFile, ThatIsWritableIsRefusedIfSeveralWorkersSeekInIt) {
  expect_that_seeks_are_refused(OpenNumbers(O_RDWR));
}

TEST(InheritedFile, TakesTheAppendsOfHostAndWorkersWithoutLossOrWarning) {
  const OpenNumbers file(O_RDWR | O_TRUNC);
  const auto append = [&] { return write(file.descriptor, "x", 1); };
  // Workers go on into the next epoch.
  const auto loads = shared_atomic<int>();
  const Computed rows{200, [&](std::size_t) { return ++*loads <= 200 ? append() : 0; }};
  const CapturedLog log;
  {
    DataLoader loader(rows, {.num_workers = 2});
    for (Epoch epoch = loader.epoch(0); epoch.next();) append();
  }
  EXPECT_EQ(read_file(file.path), std::string(400, 'x'));
  EXPECT_THAT(log.warnings(), IsEmpty());
}

/// Calls `get` in a worker: once, or twice if it ends the worker.
void load_one(const std::function<void()>& get) {
  // Workers go on into the next epoch.
  const auto tries_left = shared_atomic<int>(2);
  const Counting rows{1, 4, [&](std::size_t) {
                        if (--*tries_left < 0) return;
                        get();
                        *tries_left = 0;
                      }};
  const CapturedLog log;
  try {
    indices_of(DataLoader(rows, {.num_workers = 1}).epoch(0));
  } catch (const WorkerError& error) {
    EXPECT_THAT(error.what(), says("exited with code 3", "twice"));
  }
}

TEST(BufferedOutput, OfTheHostIsWrittenOnceThoughWorkersCallExit) {
  const TempFolder folder;
  in_child([&] {
    FILE* file = std::fopen((folder.path() / "stdio").c_str(), "w");
    static std::ofstream stream(folder.path() / "iostream");
    std::fputs("host", file);
    stream << "host";
    load_one([] { std::exit(3); });
    std::fclose(file);
    stream.close();
  });
  EXPECT_EQ(read_file(folder.path() / "stdio"), "host");
  EXPECT_EQ(read_file(folder.path() / "iostream"), "host");
}

TEST(BufferedOutput, OfAWorkerIsWrittenWithoutTheHostsHoweverItEnds) {
  const TempFolder folder;
  for (const bool exits : {false, true}) {
    FILE* file = std::fopen((folder.path() / "log").c_str(), "w");
    std::fputs("host", file);
    load_one([&] {
      std::fputs("worker ", file);
      if (exits) std::exit(3);
    });
    std::fclose(file);
    EXPECT_EQ(read_file(folder.path() / "log"), exits ? "worker worker host" : "worker host");
  }
}

TEST(BufferedOutput, InACoutWithItsOwnBufferIsWrittenOnce) {
  const TempFolder folder;
  const std::string path = folder.path() / "out";
  in_child([&] {
    ASSERT_NE(std::freopen(path.c_str(), "w", stdout), nullptr);
    std::ios::sync_with_stdio(false);
    std::cout << "host";
    load_one([] { std::cout << "worker "; });
    std::cout.flush();
  });
  EXPECT_EQ(read_file(path), "worker host");
}

}  // namespace
}  // namespace pinfeed::test
