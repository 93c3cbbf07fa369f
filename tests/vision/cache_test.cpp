#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <thread>

#include "decode/jpeg/baseline.hpp"
#include "kernels/jpeg_files.hpp"
#include "loader/processes.hpp"
#include "on_a_device.hpp"

namespace pinfeed::vision::test {
namespace {

namespace fs = std::filesystem;
using pinfeed::test::CapturedLog;
using pinfeed::test::make_jpeg;

constexpr std::size_t kRoomy = 64 << 20;

void write_photos(const TempFolder& folder, int count, int width = 80) {
  for (int i = 0; i < count; ++i)
    folder.write(fmt::format("{:02}.jpg", i), make_jpeg({width + i, 60}));
}

ImageFolder photos_in(const TempFolder& folder, const DecodeOptions& options = {}) {
  return {FileList::scan_flat(folder.path()), {train_transform(16), options}};
}

std::string epoch_of(DataLoader& loader, int epoch) {
  std::string bytes;
  for (const Batch& batch : loader.epoch(epoch)) {
    bytes += bytes_of(batch["image"]);
    if (batch.contains("label")) bytes += bytes_of(batch["label"]);
  }
  return bytes;
}

std::string uncached_epoch_of(const AnyDataset& images, int epoch) {
  DataLoader loader(images, {.batch_size = 4, .num_workers = 0});
  return epoch_of(loader, epoch);
}

LoaderOptions caching(int workers, std::size_t bytes = kRoomy) {
  return {.batch_size = 4, .num_workers = workers, .cache_bytes = bytes};
}

/// How many descriptors and mappings of a cache the process has.
int holds_on_caches(int pid) {
  const std::string process = fmt::format("/proc/{}", pid);
  int holds = 0;
  for (const auto& entry : fs::directory_iterator(process + "/fd")) {
    std::error_code closed;
    holds +=
        fs::read_symlink(entry, closed).native().find("pinfeed-cache") != std::string::npos ? 1 : 0;
  }
  std::ifstream maps(process + "/maps");
  for (std::string line; std::getline(maps, line);)
    holds += line.find("pinfeed-cache") != std::string::npos ? 1 : 0;
  return holds;
}

TEST(MemoryCache, ServesLaterEpochsWithoutTheFilesAndChangesNoBatch) {
  for (const WorkerMode mode : {WorkerMode::process, WorkerMode::thread}) {
    const TempFolder folder;
    write_photos(folder, 10);
    write_png(folder.path() / "other.png", textured_image(30, 40));
    const ImageFolder photos = photos_in(folder);
    const std::array expected{uncached_epoch_of(photos, 0), uncached_epoch_of(photos, 5)};
    LoaderOptions options = caching(2);
    options.worker_mode = mode;
    DataLoader loader(photos, options);
    EXPECT_TRUE(epoch_of(loader, 0) == expected[0]);
    for (const std::string& file : files_below(folder.path())) fs::remove(file);
    EXPECT_TRUE(epoch_of(loader, 5) == expected[1]);
    EXPECT_GE(loader.stats().memory_cache_hits, 11U);
  }
}

TEST(MemoryCache, KeepsTheImagesAndLabelsOfShards) {
  const TempFolder members;
  const TempFolder folder;
  write_photos(members, 6);
  for (int i = 0; i < 6; ++i) members.write(fmt::format("{:02}.cls", i), std::to_string(7 * i));
  const fs::path shard = folder.path() / "a.tar";
  ASSERT_EQ(
      std::system(
          fmt::format("cd '{}' && tar cf '{}' *", members.path().string(), shard.string()).c_str()),
      0);
  const ImageShards shards(shard.string(), train_transform(16));
  const std::string expected = uncached_epoch_of(shards, 1);
  DataLoader loader(shards, caching(0));
  epoch_of(loader, 0);
  fs::remove(shard);
  EXPECT_TRUE(epoch_of(loader, 1) == expected);
}

TEST(MemoryCache, FillsItsBudgetKeepsWhatIsThereAndSaysSoOnce) {
  const TempFolder folder;
  for (int i = 0; i < 10; ++i)
    folder.write(fmt::format("{}.pgm", i),
                 "P5 32 31 255 " + std::string(992, static_cast<char>(i)));
  const CapturedLog log;
  DataLoader loader(photos_in(folder), caching(0, 4 * 1024 + 500));
  for (const int epoch : {0, 1, 2})
    EXPECT_TRUE(epoch_of(loader, epoch) == uncached_epoch_of(photos_in(folder), epoch));
  EXPECT_EQ(loader.stats().memory_cache_bytes, 4 * 1024U);
  EXPECT_EQ(loader.stats().memory_cache_hits, 2 * 4U);
  EXPECT_THAT(log.notes(), testing::ElementsAre(says("is full", "cache_bytes")));
}

TEST(MemoryCache, NeverGivesAChangedFileOrAnotherFoldersFileTheOldBytes) {
  const TempFolder folder;
  const TempFolder twin;
  const auto dot = [](char level) { return std::string("P5 1 1 255 ") + level; };
  const fs::path file = folder.write("a.pgm", dot('a'));
  fs::last_write_time(twin.write("a.pgm", dot('b')), fs::last_write_time(file));
  ASSERT_EQ(photos_in(folder).fingerprint(), photos_in(twin).fingerprint());
  DataLoader first(photos_in(folder), caching(0));
  epoch_of(first, 0);

  DataLoader other(photos_in(twin), caching(0));
  EXPECT_TRUE(epoch_of(other, 0) == uncached_epoch_of(photos_in(twin), 0));

  // In place, with the size and the time of modification that it had. Clocks of files tick slowly.
  const fs::file_time_type modified = fs::last_write_time(file);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  folder.write("a.pgm", dot('c'));
  fs::last_write_time(file, modified);
  DataLoader later(photos_in(folder), caching(0));
  EXPECT_TRUE(epoch_of(later, 0) == uncached_epoch_of(photos_in(folder), 0));
  EXPECT_EQ(later.stats().memory_cache_hits + other.stats().memory_cache_hits, 0U);
  EXPECT_EQ(later.stats().memory_cache_bytes, 3 * 128U) << "all three share the memory";
}

TEST(MemoryCache, StillAppliesEachPipelinesLimits) {
  const TempFolder folder;
  write_photos(folder, 1);
  DataLoader first(photos_in(folder), caching(0));
  epoch_of(first, 0);
  DataLoader strict(photos_in(folder, {.max_pixels = 100}), caching(0));
  EXPECT_THAT(error_of<SampleError>([&] { epoch_of(strict, 0); }), says("00.jpg", "limit is 100"));
}

TEST(MemoryCache, IsSharedWithAnotherRankOutlivesItsKillAndEndsWithTheLastHolder) {
  const TempFolder folder;
  write_photos(folder, 8);
  std::array<int, 2> filled{};
  ASSERT_EQ(pipe(filled.data()), 0);
  const pid_t rank = fork();
  if (rank == 0) {
    DataLoader loader(photos_in(folder), caching(0));
    epoch_of(loader, 0);
    close(filled[1]);
    alarm(60);
    pause();
    _exit(0);
  }
  ASSERT_GT(rank, 1);
  close(filled[1]);
  char nothing = 0;
  ASSERT_EQ(read(filled[0], &nothing, 1), 0);
  close(filled[0]);
  {
    DataLoader second(photos_in(folder), caching(0));
    ASSERT_EQ(waitpid(rank, nullptr, WNOHANG), 0) << "it is our child, and lives";
    ASSERT_TRUE(pinfeed::test::signal_descendant(rank, SIGKILL));
    waitpid(rank, nullptr, 0);
    // Only the second can have handed the memory on.
    DataLoader third(photos_in(folder), caching(0));
    for (DataLoader* loader : {&second, &third}) {
      EXPECT_TRUE(epoch_of(*loader, 0) == uncached_epoch_of(photos_in(folder), 0));
      EXPECT_EQ(loader->stats().memory_cache_hits, 8U);
    }
    EXPECT_GT(holds_on_caches(getpid()), 0);
  }
  EXPECT_EQ(holds_on_caches(getpid()), 0);
  EXPECT_EQ(DataLoader(photos_in(folder), caching(0)).stats().memory_cache_bytes, 0U);
}

TEST(MemoryCache, IsNotKeptAliveByTheWorkersOfAnotherLoader) {
  const TempFolder folder;
  write_photos(folder, 4);
  DataLoader with(photos_in(folder), caching(1));
  DataLoader without(photos_in(folder), caching(1, 0));
  EXPECT_TRUE(epoch_of(with, 0) == epoch_of(without, 0));
  EXPECT_GT(holds_on_caches(with.worker_pids()[0]), 0);
  EXPECT_EQ(holds_on_caches(without.worker_pids()[0]), 0);
}

TEST(MemoryCache, HoldsNoHalfWrittenFileAfterWorkersAreKilled) {
  const TempFolder folder;
  for (int i = 0; i < 40; ++i)
    write_png(folder.path() / fmt::format("{}.png", i), textured_image(300, 300, i));
  const CapturedLog log;
  DataLoader loader(photos_in(folder), caching(2));
  for (const Batch& batch : loader.epoch(0)) {
    const int pid = loader.worker_pids()[batch.indices()[0] / 4 % 2];
    pinfeed::test::signal_descendant(pid, SIGKILL);
  }
  EXPECT_GT(loader.stats().worker_restarts, 0U);
  DataLoader next(photos_in(folder), caching(0));
  EXPECT_TRUE(epoch_of(next, 1) == uncached_epoch_of(photos_in(folder), 1));
  EXPECT_EQ(next.stats().memory_cache_hits, 40U);
}

TEST(MemoryCache, RefusesMoreThanTheMachineHasAndSaysWhenItIsOfNoUse) {
  const TempFolder folder;
  write_photos(folder, 1);
  EXPECT_THAT(error_of([&] {
                const DataLoader loader(photos_in(folder), caching(0, std::size_t{1} << 46));
              }),
              says("cache_bytes is 64 TiB", "Lower it"));
  const CapturedLog log;
  const DataLoader tokens(
      open_tokens(folder.write("a.bin", "abcd"), {.window = 2, .dtype = DType::uint8}), caching(0));
  EXPECT_THAT(log.warnings(), testing::ElementsAre(says("cache_bytes has no effect")));
}

TEST(Baseline, HasThePixelsOfACompleteProgressiveJpegAndIsMadeOfNoOther) {
  const auto baseline_of = [](const std::string& file) {
    return detail::as_baseline(std::as_bytes(std::span(file)), 1);
  };
  for (const auto& sampling : pinfeed::test::covered_samplings()) {
    for (const int side : {1, 17, 100}) {
      const std::string file =
          make_jpeg({.width = side, .height = 41, .sampling = sampling, .progressive = true});
      EXPECT_TRUE(decode_image(baseline_of(file)).pixels ==
                  pinfeed::test::libjpeg_pixels(file).value());
    }
  }
  const std::string file = make_jpeg({.progressive = true});
  EXPECT_TRUE(baseline_of(file.substr(0, file.rfind("\xFF\xC4")) + "\xFF\xD9").empty())
      << "without its last scan";
  EXPECT_TRUE(baseline_of(file.substr(0, file.size() - 30)).empty());
  EXPECT_TRUE(baseline_of(make_jpeg({.progressive = true, .rgb = true})).empty());
}

class CacheOnADevice : public OnADevice {};

TEST_P(CacheOnADevice, IsReadByTheGpuItselfWithProgressiveJpegsAsBaseline) {
  write_photos(folder_, 9);
  const std::string progressive = make_jpeg({.width = 90, .height = 70, .progressive = true});
  const std::string turned(
      "\xFF\xE1\0\x22"
      "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0",
      36);
  folder_.write("progressive.jpg", std::string(progressive).insert(2, turned));
  folder_.write("incomplete.jpg",
                progressive.substr(0, progressive.rfind("\xFF\xC4")) + "\xFF\xD9");
  const std::string sound = make_jpeg({});
  folder_.write("short.jpg",
                sound.substr(0, sound.find('\x55', sound.size() * 3 / 4)) + "\xFF\xD9");
  const ImageFolder photos = photos_in(folder_, {.exif_orientation = true});
  for (const bool pins : {true, false}) {
    LoaderOptions options = caching(2);
    options.device = "cuda";
    options.pin_memory = pins;
    DataLoader loader(photos, options);
    // The cache is pinned in the background.
    int epoch = 0;
    for (int direct = 0; direct < 3 && epoch < (pins ? 2000 : 3); ++epoch) {
      ASSERT_TRUE(epoch_of(loader, epoch) == uncached_epoch_of(photos, epoch)) << epoch;
      direct += loader.stats().direct_bytes > 0 ? 1 : 0;
    }
    EXPECT_EQ(loader.stats().direct_bytes > 0, pins);
    EXPECT_EQ(loader.stats().decoded.gpu, 10U * epoch);
    EXPECT_EQ(loader.stats().decoded.progressive, 1U * epoch);
    EXPECT_EQ(loader.stats().decoded.rejected, 1U * epoch);
  }
}

TEST_P(CacheOnADevice, GivesTheCpusBatchesFromRealPhotosInSmallBatches) {
  const auto folder = real_data("imagenet-sample");
  if (!folder || GetParam().simulated) GTEST_SKIP() << "it needs real photos and a real GPU";
  // Three times over, so that files lie across the edges of pinned chunks.
  Paths files;
  for (const char* alias : {"/", "/./", "/././"}) {
    for (const fs::path file : files_below(*folder))
      files.push_back(file.parent_path().string() + alias + file.filename().string());
  }
  const ImageFolder photos(FileList::from_paths(files), train_transform(32));
  DataLoader loader(photos, {.batch_size = 4, .device = "cuda", .cache_bytes = 4 * kRoomy});
  for (const int epoch : {0, 1, 2})
    EXPECT_TRUE(epoch_of(loader, epoch) == uncached_epoch_of(photos, epoch));
  EXPECT_GT(loader.stats().direct_bytes, 50'000'000U);
}

INSTANTIATE_TEST_SUITE_P(Gpu, CacheOnADevice, testing::Values(DeviceRoute{false}), name_of_route);
INSTANTIATE_TEST_SUITE_P(Simulated, CacheOnADevice, testing::Values(DeviceRoute{true}),
                         name_of_route);

}  // namespace
}  // namespace pinfeed::vision::test
