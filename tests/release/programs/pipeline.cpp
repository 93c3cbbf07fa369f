// usage, in data/: release_pipeline FOLDER. Prints digests, and writes a timeline there.

#include <algorithm>
#include <array>

#include <pinfeed/half.hpp>
#include <pinfeed/pinfeed.hpp>

#include "check.hpp"
#include "digest.hpp"

namespace {

namespace pf = pinfeed;
using pf::DType;

/// Has every optional member, and every kind of field and of draw.
struct Draws {
  std::size_t unreadable = 99;

  std::size_t size() const { return 23; }
  pf::Schema schema() const {
    return {{"draws", DType::float32, {4}},
            {"raw", DType::uint8, {1}},
            {"padded", DType::int32, {pf::variable}, pf::Collate::pad, -1},
            {"packed", DType::uint8, {pf::variable}, pf::Collate::pack}};
  }
  void get(std::size_t index, pf::Sample& out) const {
    if (index == unreadable) throw pf::SampleError("unreadable");
    for (const auto phase :
         {pf::Phase::read, pf::Phase::decode, pf::Phase::transform, pf::Phase::other})
      out.begin(phase);
    pf::Rng& rng = out.rng();
    std::ranges::copy(
        std::array{rng.uniform(), static_cast<float>(rng.uniform(2, 5)),
                   static_cast<float>(rng.normal()), static_cast<float>(rng.fork(1)() >> 44)},
        out.field<float>("draws").begin());
    out.bytes("raw")[0] = static_cast<std::byte>(out.epoch() + (out.should_offload() ? 9 : 0));
    std::ranges::fill(out.field<std::int32_t>("padded", index % 4),
                      static_cast<int>(rng.below(99)));
    std::ranges::fill(out.bytes("packed", 1 + index % 3), static_cast<std::byte>(index));
  }
  void get_batch(std::span<const std::size_t> indices, std::span<pf::Sample> out) const {
    for (std::size_t i = 0; i < indices.size(); ++i) get(indices[i], out[i]);
  }
  void prepare(const pf::LoaderInfo& loader) { CHECK(loader.batch_size > 0); }
  void init_worker(const pf::WorkerInfo& worker) { CHECK(worker.id < worker.count); }
  void will_need(std::size_t /*index*/) const {}
  std::string describe(std::size_t index) const { return std::to_string(index); }
  std::uint64_t fingerprint() const { return 77; }
  std::vector<pf::DeviceStage> device_stages() const { return {}; }
};
static_assert(pf::Dataset<Draws>);

void add_noise(pf::StageBatch& batch) {
  CHECK(!batch.device().is_cuda() && batch.stream() == nullptr && batch.scratch(8) != nullptr);
  const auto* raw = static_cast<std::uint8_t*>(batch.upload(batch.host_input("raw")));
  CHECK(batch.rejections()[0] == 0 && batch.input("raw").data<std::uint8_t>()[0] == raw[0]);
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const pf::StagedRow row = batch.row("packed", i);
    CHECK(row.host[0] == row.device[0]);
    batch.output("noise").data<std::uint64_t>()[i] =
        batch.rng(i)() + row.host.size() + static_cast<std::uint64_t>(batch.epoch());
  }
}

/// Starts each epoch one sample later.
class Rotation : public pf::Sampler {
 public:
  pf::Order order(const pf::EpochInfo& epoch) override {
    const std::size_t size = epoch.dataset_size;
    return {size, [size, first = turns_++](std::size_t place) { return (first + place) % size; }};
  }
  std::string name() const override { return "rotation"; }
  bool is_stateless() const override { return false; }
  std::string save() const override { return std::to_string(turns_); }
  void restore(std::string_view saved) override { turns_ = std::stoul(std::string(saved)); }

 private:
  std::size_t turns_ = 0;
};

class Counter : public pf::StreamReader {
 public:
  Counter(const pf::StreamPart& part, bool saves) : part_(part), next_(part.index), saves_(saves) {}
  bool next(pf::Sample& out) override {
    if (next_ >= 29) return false;
    std::ranges::copy(std::array<std::uint64_t, 3>{next_, part_.rng.fork(next_)(), out.rng()()},
                      out.field<std::uint64_t>("values").begin());
    next_ += part_.count;
    return true;
  }
  std::string save() const override { return saves_ ? std::to_string(next_) : ""; }
  void restore(std::string_view saved) override { next_ = std::stoul(std::string(saved)); }

 private:
  pf::StreamPart part_;
  std::size_t next_;
  bool saves_;
};

pf::StreamDataset counting(bool saves) {
  return {{{"values", DType::uint64, {3}}},
          [saves](const pf::StreamPart& part) { return std::make_unique<Counter>(part, saves); }};
}

pf::LoaderOptions shuffling() {
  return {.batch_size = 4, .shuffle = true, .num_workers = 0, .seed = 11};
}

void print_numbers() {
  std::cout << "dtypes:";
  using enum DType;
  for (const DType one : {boolean, uint8, int8, uint16, int16, uint32, int32, uint64, int64,
                          float16, bfloat16, float32, float64, complex64, complex128}) {
    std::cout << ' ' << pf::name_of(one) << '/' << pf::size_of(one);
  }
  std::cout << "\nhalves: " << pf::float16(0.3F).bits << ' ' << pf::bfloat16(0.3F).bits << ' '
            << float{pf::float16(0.5F)} << ' ' << float{pf::bfloat16(0.5F)} << '\n';
}

void print_orders() {
  std::vector<double> weights;
  std::vector<std::size_t> lengths;
  for (std::size_t i = 0; i < 23; ++i) {
    weights.push_back(static_cast<double>(1 + i % 5));
    lengths.push_back(i * 7 % 10);
  }
  const std::map<std::string, std::shared_ptr<pf::Sampler>> samplers{
      {"sequential", pf::sequential_sampler()},
      {"shuffled", pf::shuffled_sampler()},
      {"weighted", pf::weighted_sampler(weights)},
      {"weighted-once", pf::weighted_sampler(weights, 15, false)},
      {"bucketed", pf::bucketed_sampler(lengths, 2)},
      {"own-sampler", std::make_shared<Rotation>()}};
  for (const auto& [name, sampler] : samplers) {
    print_run_and_rest(name, pf::AnyDataset(Draws{}),
                       {.batch_size = 4, .num_workers = 0, .seed = 5, .sampler = sampler});
  }
  for (const auto& [name, uneven] : std::map<std::string, pf::Uneven>{
           {"pad", pf::Uneven::pad}, {"drop", pf::Uneven::drop}, {"exact", pf::Uneven::exact}}) {
    print_run_and_rest("uneven-" + name, pf::AnyDataset(Draws{}),
                       {.batch_size = 3,
                        .shuffle = true,
                        .num_workers = 2,
                        .rank = 2,
                        .world_size = 3,
                        .uneven = uneven});
  }
  print_batches("threads", pf::DataLoader(Draws{}, {.batch_size = 5,
                                                    .shuffle = true,
                                                    .num_workers = 1,
                                                    .drop_last = true,
                                                    .seed = 9,
                                                    .worker_mode = pf::WorkerMode::thread}));
  print_run_and_rest("skip", pf::AnyDataset(Draws{6}),
                     {.batch_size = 4, .num_workers = 0, .on_error = pf::OnError::skip});
  print_run_and_rest("stream", counting(true), {.batch_size = 4, .num_workers = 2, .seed = 3});
  print_run_and_rest("stream-read-again", counting(false),
                     {.batch_size = 4, .num_workers = 2, .seed = 3});
}

void print_sources(const std::string& folder) {
  const pf::AnyDataset rows = pf::open_array("rows.npy", {});
  const pf::TarIndex shards = pf::TarIndex::scan("shards/{0..1}.tar");
  const std::map<std::string, pf::AnyDataset> sources{
      {"array", rows},
      {"arrays", pf::open_arrays({{"x", "rows.npy"}, {"y", "labels.npy", true}})},
      {"mnist", pf::open_mnist("mnist", "t10k")},
      {"tokens",
       pf::open_tokens(
           "tokens.bin",
           {.window = 8, .stride = 5, .targets = true, .dtype = DType::uint16, .offset_bytes = 4})},
      {"members",
       pf::tar_members(shards, {{"picture", "jpg;png"}, {"png", "", pf::Collate::pad, false}})},
      {"saved-members",
       pf::tar_members(pf::TarIndex::load("../recorded/shards.index", "shards"), {{"cls"}})},
      {"subset", pf::subset(rows, {3, 1, 4, 1, 5, 9, 2})},
      {"concatenate", pf::concatenate({rows, pf::subset(rows, {2, 7})})},
      {"random-split", pf::random_split(rows, {0.3, 0.7}, 8).at(1)},
      {"stage",
       pf::with_stage(Draws{},
                      {"noise", {{"noise", DType::uint64}}, {"packed"}, add_noise, add_noise})}};
  for (const auto& [name, source] : sources) print_run_and_rest(name, source, shuffling());
  print_batches("gzipped members",
                pf::DataLoader(pf::tar_members(pf::TarIndex::scan_all({"packed.tar.gz"}, {folder})),
                               shuffling()));

  CHECK(pf::TarIndex::load("../recorded/shards.index", "shards", {}).fingerprint() ==
        shards.fingerprint());
}

void print_lists() {
  using pf::FileList;
  const std::map<std::string, FileList> lists{
      {"classes", FileList::scan_classes("photos")},
      {"flat", FileList::scan_flat("photos", {{".jpg", ".gif"}})},
      {"csv", FileList::read_list("list.csv", {.path_column = "file", .label_column = "kind"})},
      {"paths", FileList::from_paths({"ant/1.jpg", "bee/6.png"}, {1, 0}, {"b", "a"}, "photos")},
      {"saved", FileList::load("../recorded/photos.index", "photos")}};
  for (const auto& [name, files] : lists) {
    Digest digest;
    for (const std::string& one : files.classes()) digest.add(one);
    for (std::size_t i = 0; i < files.size(); ++i) {
      CHECK(files.path(i).starts_with(files.root()) && std::filesystem::exists(files.path(i)));
      digest.add(std::string(files.name(i)) +
                 std::to_string(files.has_labels() ? files.label(i) : -1));
    }
    digest.add(std::to_string(files.fingerprint()));
    digest.print("list, " + name);
  }
}

void write_timeline(const std::string& folder) {
  pf::DataLoader loader(
      Draws{}, {.batch_size = 4, .num_workers = 1, .trace_file = folder + "/timeline.json"});
  pf::Epoch epoch = loader.epoch(0);
  CHECK(epoch.next() && epoch.next());
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 2);
  print_numbers();
  print_orders();
  print_sources(argv[1]);
  print_lists();
  write_timeline(argv[1]);
}
