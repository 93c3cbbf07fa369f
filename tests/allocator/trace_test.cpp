#include <nlohmann/json.hpp>

#include <pinfeed/detail/replay.hpp>

#include "fixtures.hpp"
#include "support/files.hpp"

namespace pinfeed::test {
namespace {

using detail::parse_trace;
using detail::write_trace;

DeviceBuffer tagged_buffer(std::string_view name, std::size_t bytes) {
  const MemoryTag tag(name);
  return {bytes, kGpu};
}

TEST(MemorySnapshot, DiffersByTagAndTheInnermostTagWins) {
  const Card card(kGiB);
  DeviceBuffer scratch = tagged_buffer("scratch", 2048);
  const DeviceBuffer weights = tagged_buffer("weights", 4 * kMiB);
  const MemorySnapshot before = memory_snapshot();
  scratch = {};
  const MemoryTag outer("step");
  const DeviceBuffer loss = tagged_buffer("loss", 3 * kMiB);
  const DeviceBuffer other(512, kGpu);
  using ::testing::FieldsAre;
  EXPECT_THAT(diff(before, memory_snapshot()),
              ::testing::ElementsAre(FieldsAre("loss", 3 * kMiB, 1), FieldsAre("step", 512, 1),
                                     FieldsAre("scratch", -2048, -1)));
}

TEST(MemorySnapshot, HasTheShapeOfPytorchs) {
  const Card card(kGiB);
  record_memory_history();
  const DeviceBuffer kept = tagged_buffer("a\"\xff", 1000);
  auto json = nlohmann::json::parse(memory_snapshot().to_json());
  for (auto& event : json["device_traces"][0]) EXPECT_EQ(event.erase("time_us"), 1);
  EXPECT_EQ(json, nlohmann::json::parse(R"({"version": 1,
    "segments": [{"device": 0, "address": 1099511627776, "total_size": 2097152,
      "allocated_size": 1024, "active_size": 1024, "requested_size": 1000, "stream": 0,
      "segment_type": "small", "segment_pool_id": [0, 0], "is_expandable": true, "frames": [],
      "blocks": [
        {"address": 1099511627776, "size": 1024, "requested_size": 1000, "state": "active_allocated",
         "frames": [{"filename": "tag", "line": 0, "name": "a\"\ufffd"}]},
        {"address": 1099511628800, "size": 2096128, "requested_size": 0, "state": "inactive",
         "frames": []}]}],
    "device_traces": [[
      {"action": "segment_map", "addr": 1099511627776, "size": 2097152, "stream": 0, "frames": []},
      {"action": "alloc", "addr": 1099511627776, "size": 1000, "stream": 0,
       "frames": [{"filename": "tag", "line": 0, "name": "a\"\ufffd"}]}]]})"));
}

TEST(MemorySnapshot, ShowsEachRunOfMappedPagesAsASegment) {
  const Card card(kGiB);
  const DeviceBuffer low(3 * kMiB, kGpu);
  DeviceBuffer gap(10 * kMiB, kGpu);
  const DeviceBuffer high(2 * kMiB, kGpu);
  gap = {};
  empty_cache();
  std::vector<std::vector<std::size_t>> layout;
  for (const auto& segment : memory_snapshot().segments) {
    layout.emplace_back();
    for (const auto& block : segment.blocks) layout.back().push_back(block.bytes / kMiB);
  }
  EXPECT_EQ(layout, (std::vector<std::vector<std::size_t>>{{3, 1}, {1, 2, 1}}));
}

TEST(Trace, IsRecordedAsCsvWithOlderBlocksFirst) {
  const Card card(kGiB);
  const DeviceBuffer stays(100, kGpu);
  DeviceBuffer goes(200, kGpu);
  record_memory_history();
  goes = {};
  DeviceBuffer(300, kGpu).data();
  EXPECT_EQ(memory_snapshot().to_csv(),
            "op,id,bytes\na,0,200\na,1,100\nf,0,200\na,2,300\nf,2,300\n");
  record_memory_history(kGpu, 2);
  EXPECT_EQ(memory_snapshot().to_csv(), "op,id,bytes\na,0,300\na,1,100\nf,0,300\n");
}

TEST(Trace, KeepsAnyTagAndWritesNoFormula) {
  const std::vector<std::string> tags{"", "=1+1", "a,\"b\"\nc", "'quoted'", " blank "};
  detail::TraceBuilder builder;
  for (const std::string& tag : tags) builder.allocate(1, tag);
  const std::string text = write_trace(builder.trace());
  EXPECT_THAT(text, ::testing::StartsWith("op,id,bytes,tag\na,0,1,\na,1,1,\"'=1+1\"\n"));
  EXPECT_EQ(parse_trace(text, "t").tags, tags);
}

TEST(Trace, ReadsWhatSpreadsheetsAndWindowsMakeOfIt) {
  const std::string clean = "op,id,bytes\na,0,1536000\nf,0,1536000\n";
  std::string utf16 = "\xff\xfe";
  for (const char c : clean) utf16 += {c, '\0'};
  for (const std::string& text : std::vector<std::string>{
           utf16, "op,id,bytes\na,0,1.536000E+06\nf,0,1.53600000e6",
           "\xef\xbb\xbfop,id,bytes\r\na,0,1536000\r\n\r\n,,\r\nf,0,1536000",
           "Run 7\n\nOp;ID;Bytes;Note\nA;x;1.536.000;first\nF;x;;\n",
           "bytes\top\tid\r1536000.0\ta\t7\r0\tf\t7\r",
           "\"op\", \"id\", \"bytes\"\n a , 0 , \"1,536,000\"\n# later\nf,0,\"1,536,000.00\"\n"}) {
    EXPECT_EQ(write_trace(parse_trace(text, "t")), clean) << text;
  }
}

TEST(Trace, NamesTheLineAndTheCauseOfAnError) {
  for (const auto& [rows, message] : std::vector<std::pair<std::string, std::string>>{
           {"a,0,1\nf,0,1\nf,0,1", "t.csv, line 4: block 0 is freed, but is not live"},
           {"a,0,1\na,0,1", "line 3: block 0 is allocated again"},
           {"a,0,1\nf,0,2", "has 1 bytes, and is freed with 2"},
           {"x,0,1", "op must be a (allocate) or f (free)"},
           {"a,,1", "id is missing"},
           {"a,0,-5", "is \"-5\""},
           {"a,0,1.5", "is \"1.5\""},
           {"a,0,1.54E+08", "with all its digits"},
           {"a,0,99999999999999999999", "up to 2^48"},
           {"a,0,1,536", "there are 4 fields"},
           {"a,0,\"1\na,1,1", "line 2: a quote is never closed"},
           {"", "no operations"}}) {
    const std::string text = "op,id,bytes\n" + rows;
    EXPECT_THAT(error_of([&] { parse_trace(text, "t.csv"); }), says(message));
  }
  EXPECT_THAT(error_of([] { parse_trace("a,0,1\n", "t.csv"); }), says("op,id,bytes"));
  EXPECT_THAT(error_of([] { detail::read_trace("absent.csv"); }),
              says("absent.csv", "No such file"));
}

TEST(Replay, StopsAtTheFailureAndKeepsTagsAsTextInItsPage) {
  const Card card(16 * kMiB);
  const auto result =
      replay(parse_trace("op,id,bytes,tag\na,0,9000000,</title><script>&\na,1,9000000\nf,0", "t"),
             card.allocator);
  EXPECT_EQ(result.operations, 1);
  EXPECT_TRUE(result.error);
  EXPECT_EQ(memory_allocated(), 0);
  const std::string page = replay_page(result, "<img>.csv", "a GPU");
  EXPECT_THAT(page,
              says("&#60;/title&#62;&#60;script&#62;&#38;", "&#60;img&#62;.csv", "out of memory"));
  EXPECT_THAT(page, Not(AnyOf(says("<script"), says("<img"), says("://"))));
}

struct RealTrace {
  const char* name;
  double peak_requested_gib;
  /// Peak reserved over peak requested with PyTorch's expandable segments.
  double pytorch_ratio;
};

class RealTraces : public ::testing::TestWithParam<RealTrace> {
 protected:
  void SetUp() override {
    const auto folder = real_data("traces");
    if (!folder) GTEST_SKIP() << "the recorded traces are not here";
    trace = detail::read_trace((*folder / GetParam().name).string() + ".csv");
  }
  detail::Trace trace;
};

INSTANTIATE_TEST_SUITE_P(Pytorch, RealTraces,
                         ::testing::Values(RealTrace{"gpt2_variable_length", 22.59, 1.076},
                                           RealTrace{"llama_growing_kv_cache", 2.55, 1.052},
                                           RealTrace{"resnet50_fixed_shape", 5.69, 1.008}),
                         [](const auto& run) { return run.param.name; });

TEST_P(RealTraces, ReserveNoMoreThanPytorchAndRepeatWithoutADriverCall) {
  const Card card(140 * kGiB);
  const MemoryStats stats = replay(trace, card.allocator).stats;
  const auto requested = static_cast<double>(stats.requested_bytes.all.peak);
  EXPECT_NEAR(requested / kGiB, GetParam().peak_requested_gib, 0.005);
  EXPECT_EQ(stats.reserved_bytes.all.peak, card.driver.counts().device_bytes);
  EXPECT_LE(static_cast<double>(stats.reserved_bytes.all.peak) / requested,
            GetParam().pytorch_ratio);
  const std::size_t calls = card.driver.counts().calls;
  replay(trace, card.allocator);
  EXPECT_EQ(card.driver.counts().calls, calls);
}

TEST_P(RealTraces, FinishOnACardOnePercentLargerThanTheirPeak) {
  const std::size_t peak = replay(trace, Card(140 * kGiB).allocator).stats.requested_bytes.all.peak;
  const Card card(peak + peak / 100);
  const auto result = replay(trace, card.allocator);
  EXPECT_EQ(result.operations, trace.operations.size()) << result.error->what();
  card.allocator.check_invariants();
}

}  // namespace
}  // namespace pinfeed::test
