#include <fmt/core.h>

#include "sources/fixtures.hpp"

// tests/cli/ compares every dtype, order and header version with NumPy.

namespace pinfeed::test {
namespace {

std::string npy_with(std::string_view descr, std::string_view shape, std::string_view data) {
  return npy_of(
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': {}, }}", descr, shape), data);
}

class Arrays : public ::testing::Test {
 protected:
  AnyDataset open(std::string_view bytes, const ArrayOptions& options = {}) const {
    return open_array(folder.write("a.npy", bytes), options);
  }
  std::string refusal(std::string_view bytes, const ArrayOptions& options = {}) const {
    return error_of([&] { open(bytes, options); });
  }

  TempFolder folder;
  CapturedLog log;
};

TEST_F(Arrays, BecomeFieldsWithARowForEachSample) {
  const auto x = folder.write("x.npy", npy_with("<f4", "(2, 2)", bytes_of<float>({1, 2, 3, 4})));
  const auto y = folder.write("y.npy", gzipped(npy_with(">i2", "(2,)", "\xff\xfe\x01\x02")));
  const AnyDataset dataset = open_arrays({{"x", x}, {"y", y, true}});
  EXPECT_EQ(dataset.schema(), (Schema{{"x", DType::float32, {2}}, {"y", DType::int64, {}}}));
  const Batch batch = whole_batch(dataset, 2);
  EXPECT_EQ(values_in<float>(batch, "x"), (std::vector<float>{1, 2, 3, 4}));
  EXPECT_EQ(values_in<std::int64_t>(batch, "y"), (Numbers{-2, 258}));

  const auto z = folder.write("z.npy", npy_with("|u1", "(3,)", "abc"));
  EXPECT_THAT(error_of([&] {
                open_arrays({{"x", x}, {"z", z}});
              }),
              says("x.npy has 2 rows", "z.npy has 3"));
  EXPECT_THAT(error_of([&] { open_arrays({{"x", x, true}}); }), says("float32", "as_int64"));
}

TEST_F(Arrays, HaveHeadersAsOtherProgramsWriteThem) {
  const AnyDataset dataset =
      open(npy_of(R"({"shape":(1L,2L),"fortran_order":True,"descr":"u1"})", "ab"));
  EXPECT_EQ(dataset.schema(), (Schema{{"data", DType::uint8, {2}}}));
  EXPECT_EQ(open(npy_with("<f8", "(0, 3)", "")).size(), 0U);
}

TEST_F(Arrays, ThatAreShorterThanTheirHeaderSaysAreRefused) {
  const std::string good = npy_with("<i4", "(2, 3)", std::string(24, 'x'));
  for (std::size_t size = 0; size < good.size(); ++size) {
    EXPECT_THAT(refusal(good.substr(0, size)), says("a.npy"));
  }
  EXPECT_THAT(refusal(good.substr(0, good.size() - 1)), says("int32 of shape (2, 3)", "24", "23"));
  EXPECT_THAT(refusal(gzipped(good.substr(0, good.size() - 1))), says("cut short"));
  std::string wrong_sum = gzipped(good);
  wrong_sum[wrong_sum.size() - 5] ^= 1;
  EXPECT_THAT(refusal(wrong_sum), says("damaged"));
  EXPECT_THAT(refusal(npy_with("<i4", "(4294967296, 4294967296)", "")), says("no file can hold"));
  EXPECT_EQ(open(good + good).size(), 2U);
  EXPECT_THAT(log.warnings(), ::testing::ElementsAre(says("goes on after")));
}

TEST_F(Arrays, OfOtherKindsOrPastALimitAreRefusedWithTheCause) {
  EXPECT_THAT(refusal(npy_with("|O", "(1,)", "")), says("Python objects"));
  EXPECT_THAT(refusal(npy_with("<f16", "(1,)", "")), says("<f16"));
  EXPECT_THAT(refusal(npy_with("<i4", "(-1,)", "")), says("damaged header"));
  EXPECT_THAT(refusal("PK\x03\x04"), says(".npz"));
  EXPECT_THAT(refusal(npy_with("|u1", "(1,)", "x"), {.max_header_bytes = 20}),
              says("20 B", "max_header_bytes"));
  EXPECT_THAT(refusal(gzipped(npy_with("|u1", "(8589934592,)", ""))),
              says("8 GiB", "4 GiB", "max_unpacked_bytes"));
}

TEST_F(Arrays, HaveAFingerprintThatFollowsTheirDataAndNotTheirPath) {
  constexpr std::uint64_t kPinned = 0xf324ea3c19809d26;
  const std::string bytes = npy_with("|u1", "(2,)", "ab");
  EXPECT_EQ(open_array(folder.write("b", gzipped(bytes))).fingerprint(), kPinned);
  EXPECT_EQ(open(bytes).fingerprint(), kPinned);
  EXPECT_NE(open(npy_with("|u1", "(2,)", "ba")).fingerprint(), kPinned);
}

TEST_F(Arrays, WithRandomDamageLoadWholeOrAreRefusedByName) {
  const std::string good =
      npy_of("{'descr': '>u2', 'fortran_order': True, 'shape': (2, 3, 2)}", std::string(24, 'x'));
  Rng rng(3);
  for (int i = 0; i < 500; ++i) {
    const std::string bytes = damaged(good, rng);
    try {
      const AnyDataset dataset = open(bytes);
      if (dataset.size() > 0) {
        EXPECT_LT(whole_batch(dataset)["data"].size_bytes(), bytes.size());
      }
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), says("a.npy"));
    }
  }
}

TEST_F(Arrays, OfMnistAreFoundPlainOrGzipped) {
  folder.write("train-images.idx3-ubyte",
               std::string("\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\2wxyz", 20));
  folder.write("train-labels-idx1-ubyte.gz", gzipped(std::string("\0\0\x08\1\0\0\0\2\7\xff", 10)));
  const Batch batch = whole_batch(open_mnist(folder.path()));
  EXPECT_EQ(batch["image"].shape(), (Shape{2, 1, 2}));
  EXPECT_EQ(bytes_of(values_in<std::uint8_t>(batch, "image")), "wxyz");
  EXPECT_EQ(values_in<std::int64_t>(batch, "label"), (Numbers{7, 255}));
  EXPECT_THAT(error_of([&] { open_mnist(folder.path(), "t10k"); }),
              says("t10k-images", "train-images"));
}

TEST_F(Arrays, OfTokensComeInWindows) {
  const std::string tokens = bytes_of<std::uint16_t>({1, 2, 3, 4, 5, 65535});
  const auto bare = folder.write("t.bin", "head" + tokens);
  Batch batch =
      whole_batch(open_tokens(bare, {.window = 3, .dtype = DType::uint16, .offset_bytes = 4}));
  EXPECT_EQ(values_in<std::int64_t>(batch, "tokens"), (Numbers{1, 2, 3, 4, 5, 65535}));

  const auto npy = folder.write("t.npy", npy_with("<u2", "(6,)", tokens));
  batch = whole_batch(open_tokens(npy, {.window = 3, .stride = 2, .targets = true}));
  EXPECT_EQ(values_in<std::int64_t>(batch, "tokens"), (Numbers{1, 2, 3, 3, 4, 5}));
  EXPECT_EQ(values_in<std::int64_t>(batch, "targets"), (Numbers{2, 3, 4, 4, 5, 65535}));

  EXPECT_THAT(error_of([&] { open_tokens(bare); }), says("t.bin", "dtype"));
  EXPECT_THAT(error_of([&] { open_tokens(bare, {.dtype = DType::uint32, .offset_bytes = 2}); }),
              says("16 bytes", "uint32"));
  EXPECT_THAT(error_of([&] { open_tokens(npy, {.window = 6, .targets = true}); }),
              says("6 tokens"));
  EXPECT_THAT(error_of([&] { open_tokens(npy, {.window = 0}); }), says("window is 0"));
}

TEST_F(Arrays, OfLlmcAreCheckedAgainstTheirHeader) {
  const auto read = [&](std::uint32_t magic, std::uint32_t count, const std::string& tokens,
                        TokenOptions options = {}) {
    std::vector<std::uint32_t> header{magic, 1, count};
    header.resize(256);
    options.window = 1;
    const auto file = folder.write("t.bin", bytes_of(header) + tokens);
    return values_in<std::int64_t>(whole_batch(open_tokens(file, options)), "tokens");
  };
  constexpr std::uint32_t kGpt2 = 20240520;
  constexpr std::uint32_t kLlama3 = 20240801;
  const std::string narrow = bytes_of<std::uint16_t>({50256, 7});
  const std::string wide = bytes_of<std::uint32_t>({128000, 7});
  const TokenOptions as_narrow{.dtype = DType::uint16, .offset_bytes = 1024};
  EXPECT_EQ(read(kGpt2, 2, narrow), (Numbers{50256, 7}));
  EXPECT_EQ(read(kGpt2, 2, narrow, as_narrow), (Numbers{50256, 7}));
  EXPECT_EQ(read(kGpt2, 2, narrow, {.offset_bytes = 1026}), Numbers{7});
  EXPECT_EQ(read(kLlama3, 2, wide), (Numbers{128000, 7}));
  EXPECT_EQ(read(kGpt2, 2, wide, {.dtype = DType::uint32}), (Numbers{128000, 7}));

  EXPECT_THAT(error_of([&] { read(kLlama3, 2, wide, as_narrow); }), says("uint32", "dtype"));
  EXPECT_THAT(error_of([&] { read(kGpt2, 20, narrow, as_narrow); }),
              says("20 tokens", "cut short"));
  EXPECT_THAT(error_of([&] { read(kGpt2, 2, wide); }), says("4 bytes, but 8", "dtype"));
  EXPECT_THAT(error_of([&] { read(kGpt2, 2, narrow, {.offset_bytes = 256}); }),
              says("1024", "offset_bytes"));
}

TEST(ArrayContents, AreComparedWhenAStateIsLoaded) {
  const TempFolder folder;
  // All of a small file is compared, and the middle of a large one.
  for (const auto& [size, changed] : {std::pair(300'000, 77'777), std::pair(20 << 20, 10 << 20)}) {
    std::string bytes(static_cast<std::size_t>(size), 'x');
    const auto loader = [&](const char* name) {
      const AnyDataset tokens = open_tokens(folder.write(name, bytes), {.dtype = DType::uint16});
      return DataLoader(concatenate({tokens}), {.num_workers = 0});
    };
    const std::string state = loader("a.bin").state();
    loader("b.bin").load_state(state);
    bytes[static_cast<std::size_t>(changed)] = 'y';
    EXPECT_THAT(error_of([&] { loader("c.bin").load_state(state); }), says("contents differ"));
  }
}

}  // namespace
}  // namespace pinfeed::test
