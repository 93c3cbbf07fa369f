#include <poll.h>
#include <sys/inotify.h>

#include <pinfeed/detail/file_descriptor.hpp>

#include "loader/datasets.hpp"
#include "support/files.hpp"

namespace pinfeed::test {
namespace {

/// Only the loader's window opens its files.
struct SlowFiles : Counting {
  std::filesystem::path folder;
  Ms latency{};
  std::shared_ptr<std::atomic<std::size_t>> located = shared_atomic<std::size_t>();

  void locate(std::size_t index, ByteRanges& ranges) const {
    ++*located;
    ranges.push_back(
        {std::make_shared<storage::Object>(storage::Object{folder / std::to_string(index)}), 0, 1});
  }
  void get(std::size_t index, Sample& out) const {
    if (latency > Ms(0)) out.begin(Phase::read);
    std::this_thread::sleep_for(latency);
    Counting::get(index, out);
  }
};

TEST(ReadAhead, CostsQuickFilesNothing) {
  const SlowFiles files;
  DataLoader loader(files, {.batch_size = 5, .num_workers = 1});
  EXPECT_EQ(indices_of(loader.epoch(0)), first_numbers(100));
  EXPECT_EQ(*files.located, 0);
}

TEST(ReadAhead, OpensSlowFilesOfBatchesThatNoWorkerHasYet) {
  const TempFolder folder;
  const storage::FileDescriptor events(inotify_init1(IN_CLOEXEC));
  ASSERT_GE(inotify_add_watch(events.get(), folder.write("34", "x").c_str(), IN_OPEN), 0);
  SlowFiles files;
  files.folder = folder.path();
  files.latency = Ms(1);
  DataLoader loader(files, {.batch_size = 5, .num_workers = 1});
  Epoch epoch = loader.epoch(0);
  // The ring now reaches to sample 24.
  epoch.next();
  epoch.next();
  pollfd opened{events.get(), POLLIN, 0};
  EXPECT_EQ(poll(&opened, 1, 60'000), 1);
  EXPECT_EQ(indices_of(loader.epoch(0)), first_numbers(100));
  EXPECT_EQ(indices_of(loader.epoch(1)), first_numbers(100));
}

}  // namespace
}  // namespace pinfeed::test
