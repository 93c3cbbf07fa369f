#include <algorithm>
#include <cstring>

#include <pinfeed/rng.hpp>

#include "decode/jpeg/kernels/chunk.hpp"
#include "kernels/jpeg_files.hpp"
#include "kernels/kernels.hpp"

namespace pinfeed::test {
namespace {

/// Of several chunks each, with blank stretches and restart markers among them.
std::vector<std::string> files_of_several_chunks() {
  const Sampling halved{3, 2, 2};
  return {make_jpeg({700, 500, halved, 95}), make_jpeg({700, 500, halved, 95, 7}),
          make_jpeg({700, 500, {1}, 90, 0, true, Scene::noise}),
          make_jpeg({700, 500, {}, 98, 0, true, Scene::page})};
}

std::size_t count_taken(const std::vector<SyncPoints>& table) {
  return table.size() - std::ranges::count(table, 0U, &SyncPoints::tag);
}

std::size_t chunks_in(const std::string& file) {
  return vision::detail::gpu::count_chunks(header_of(file).value());
}

bool same_tables(const std::vector<SyncPoints>& a, const std::vector<SyncPoints>& b) {
  return std::memcmp(a.data(), b.data(), a.size() * sizeof(SyncPoints)) == 0;
}

TEST_P(Kernels, RememberEachChunkOnceAndDecodeFromItAsLibjpegDoes) {
  for (const std::string& file : files_of_several_chunks()) {
    ASSERT_GT(chunks_in(file), 1U);
    std::vector<SyncPoints> table(256);
    for (int epoch = 0; epoch < 3; ++epoch) {
      EXPECT_TRUE(same_bytes(decode_whole(file, table).value(), libjpeg_pixels(file).value()));
      EXPECT_EQ(count_taken(table), chunks_in(file));
    }
  }
}

TEST_P(Kernels, CorrectRememberedPointsThatAreWrong) {
  Rng rng;
  for (const std::string& file : files_of_several_chunks()) {
    std::vector<SyncPoints> right(256);
    decode_whole(file, right);
    for (const int one_in : {1, 10}) {
      std::vector<SyncPoints> table = right;
      for (SyncPoints& chunk : table) {
        for (std::uint16_t& start : chunk.starts) {
          if (start != 0 && rng.below(one_in) == 0) start = static_cast<std::uint16_t>(rng());
        }
      }
      ASSERT_FALSE(same_tables(table, right));
      EXPECT_TRUE(same_bytes(decode_whole(file, table).value(), libjpeg_pixels(file).value()));
      EXPECT_TRUE(same_tables(table, right));
    }
  }
}

TEST_P(Kernels, DecodeChunksThatTheTableHasNoRoomFor) {
  std::vector<SyncPoints> table(2);
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (const std::string& file : files_of_several_chunks()) {
      EXPECT_TRUE(same_bytes(decode_whole(file, table).value(), libjpeg_pixels(file).value()));
    }
  }
  EXPECT_EQ(count_taken(table), 2U);
}

TEST_P(Kernels, JudgeAFileThatChangedSinceItWasRememberedByItsBytes) {
  const std::string sound = make_jpeg({500, 400, {3, 2, 2}, 95});
  std::vector<SyncPoints> remembered(64);
  decode_whole(sound, remembered);
  Rng rng;
  int rejected = 0;
  constexpr int kChanges = 40;
  for (int i = 0; i < kChanges; ++i) {
    std::string file = sound;
    file[1000 + rng.below(file.size() - 1002)] = static_cast<char>(rng.below(255));
    std::vector<SyncPoints> table = remembered;
    const std::optional<Pixels> pixels = decode_whole(file, table);
    ASSERT_TRUE(pixels == decode_whole(file)) << "change " << i;
    ASSERT_EQ(count_taken(table), count_taken(remembered));
    if (!pixels) ++rejected;
  }
  EXPECT_GT(rejected, 0);
  EXPECT_LT(rejected, kChanges);
}

}  // namespace
}  // namespace pinfeed::test
