// usage, in data/: release_pipeline FOLDER. Prints digests, and writes indexes and a timeline
// there.

#include <algorithm>
#include <complex>

#include <pinfeed/arrays.hpp>
#include <pinfeed/batch.hpp>
#include <pinfeed/bench.hpp>
#include <pinfeed/combine.hpp>
#include <pinfeed/data_loader.hpp>
#include <pinfeed/dataset.hpp>
#include <pinfeed/device_stage.hpp>
#include <pinfeed/dtype.hpp>
#include <pinfeed/file_list.hpp>
#include <pinfeed/half.hpp>
#include <pinfeed/options.hpp>
#include <pinfeed/pinfeed.hpp>
#include <pinfeed/rng.hpp>
#include <pinfeed/sample.hpp>
#include <pinfeed/sampler.hpp>
#include <pinfeed/schema.hpp>
#include <pinfeed/sources.hpp>
#include <pinfeed/stats.hpp>
#include <pinfeed/stream_dataset.hpp>
#include <pinfeed/tar_index.hpp>
#include <pinfeed/tar_members.hpp>
#include <pinfeed/tensor.hpp>
#include <pinfeed/tune.hpp>

#include "check.hpp"
#include "digest.hpp"

namespace {

namespace pf = pinfeed;
using pf::DType;
using Seconds = std::chrono::duration<double>;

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

void fill_structs() {
  const auto nothing = [](auto&&...) {};
  const pf::Schema schema{pf::Field{}};
  const pf::OrAutomatic<int> two = 2;
  CHECK(!two.is_automatic() && two.value_or(1) == 2 &&
        pf::OrAutomatic<int>(pf::Automatic{}) == pf::automatic);
  BOTH_WAYS(pf::LoaderOptions, (batch_size, 2), (shuffle, true), (num_workers, two),
            (pin_memory, false), (drop_last, true), (prefetch_batches, 5), (seed, 6),
            (device, "auto"), (stream, nullptr), (worker_mode, pf::WorkerMode::thread),
            (decode, pf::Decode::gpu), (sampler, nullptr), (rank, 1), (world_size, two),
            (uneven, pf::Uneven::drop), (shm, pf::Shm::strict), (on_error, pf::OnError::skip),
            (timeout, Seconds(7)), (stream_priority, -1), (device_memory_limit_bytes, 8),
            (on_wait, nothing), (trace_file, "t"));
  const pf::LoaderOptions usual;
  CHECK(usual.shm == pf::Shm::automatic && usual.on_error == pf::OnError::raise &&
        usual.decode == pf::Decode::automatic && usual.worker_mode == pf::WorkerMode::process);
  BOTH_WAYS(pf::LoaderStats, (batches, 1), (samples, 2), (skipped_samples, 3),
            (offloaded_samples, 4), (rejected_samples, 5), (worker_restarts, 6),
            (elapsed_seconds, 7), (wait_seconds, 8), (worker_seconds, 9), (read_seconds, 10),
            (decode_seconds, 11), (transform_seconds, 12), (copy_seconds, 13),
            (device_stage_seconds, 14), (copied_bytes, 15), (workers, 16), (active_workers, 17),
            (ring_bytes, 18), (ring_is_pinned, true));
  BOTH_WAYS(pf::LoaderInfo, (device, pf::Device::cpu()), (decode, pf::Decode::cpu),
            (batch_size, 2));
  BOTH_WAYS(pf::WorkerInfo, (id, 1), (count, 2));
  BOTH_WAYS(pf::Field, (name, "n"), (dtype, DType::int8), (shape, pf::Shape{1}),
            (collate, pf::Collate::pack), (pad_value, 2));
  std::array<std::byte, 1> bytes{};
  BOTH_WAYS(pf::StagedRow, (host, bytes), (device, bytes.data()));
  BOTH_WAYS(pf::DeviceStage, (name, "n"), (outputs, schema), (consumes, {"c"}), (run, nothing),
            (run_on_cpu, nothing));
  BOTH_WAYS(pf::EpochInfo, (dataset_size, 1), (epoch, 2), (rng, pf::Rng(3)),
            (global_batch_size, 4));
  BOTH_WAYS(pf::Order, (size, 1), (index_at, [](std::size_t place) { return place; }));
  BOTH_WAYS(pf::StreamPart, (index, 1), (count, 2), (epoch, 3), (rng, pf::Rng(4)));
  BOTH_WAYS(pf::StreamDataset, (schema, schema), (open, nullptr),
            (device_stages, {pf::DeviceStage{}}), (repeatable, false));

  BOTH_WAYS(pf::ArrayOptions, (max_header_bytes, 1), (max_unpacked_bytes, 2));
  BOTH_WAYS(pf::ArrayField, (name, "n"), (file, "f"), (as_int64, true));
  BOTH_WAYS(pf::TokenOptions, (window, 1), (stride, 2), (targets, true), (dtype, DType::uint16),
            (offset_bytes, 3), (array, {4, 5}));
  BOTH_WAYS(pf::ScanOptions, (extensions, {".png"}));
  BOTH_WAYS(pf::ListOptions, (root, "r"), (path_column, "p"), (label_column, "l"), (classes, {"c"}),
            (max_file_bytes, 1));
  BOTH_WAYS(pf::TarOptions, (cache_folder, "c"), (max_header_bytes, 1), (max_unpacked_bytes, 2));
  BOTH_WAYS(pf::TarMember, (extension, "e"), (size_bytes, 1));
  BOTH_WAYS(pf::MemberField, (name, "n"), (extensions, "e"), (collate, pf::Collate::pad),
            (is_required, false), (max_bytes, 1));

  BOTH_WAYS(pf::BenchOptions, (step, nothing), (duration, Seconds(1)), (warm_up, Seconds(2)),
            (epochs, 3), (on_progress, nothing));
  BOTH_WAYS(pf::GpuReading, (seconds, 1), (utilisation, 2), (used_bytes, 3));
  BOTH_WAYS(pf::GpuUse, (name, "n"), (total_bytes, 1), (peak_used_bytes, 2), (mean_utilisation, 3),
            (throttle_reasons, {"r"}), (readings, {pf::GpuReading{}}));
  BOTH_WAYS(pf::BenchResult, (options, usual), (usable_cpus, 2), (stats, pf::LoaderStats{}),
            (first_batch_seconds, 3), (step_samples_per_second, 4), (gpu, pf::GpuUse{}),
            (verdict, "v"));
  BOTH_WAYS(pf::TuneOptions, (step, nothing), (duration, Seconds(1)), (warm_up, Seconds(2)),
            (num_workers, {1, 2}), (pin_memory, {true}), (decode, {pf::Decode::cpu}), (rounds, 4),
            (on_progress, nothing));
  BOTH_WAYS(pf::TuneRow, (num_workers, two), (pin_memory, true), (decode, pf::Decode::cpu),
            (trials, {pf::BenchResult{}}), (error, "e"));
  BOTH_WAYS(pf::TuneResult, (rows, {pf::TuneRow{}}), (fastest, 1), (recommended, 2),
            (options, usual));
}

void print_numbers() {
  std::cout << "dtypes:";
  using enum DType;
  for (const DType one : {boolean, uint8, int8, uint16, int16, uint32, int32, uint64, int64,
                          float16, bfloat16, float32, float64, complex64, complex128}) {
    std::cout << ' ' << pf::name_of(one) << '/' << pf::size_of(one);
  }
  static_assert(pf::dtype_of<std::complex<float>> == complex64 &&
                pf::dtype_of<pf::float16> == float16);
  static_assert(pf::Rng::min() == 0 && pf::Rng::max() == ~pf::Rng::result_type{0});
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
  print_batches("positional options", pf::DataLoader(Draws{}, {5, true, 1, false, true, 2, 9, "cpu",
                                                               nullptr, pf::WorkerMode::thread}));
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
      {"tokens", pf::open_tokens("tokens.bin", {8, 5, true, DType::uint16, 4})},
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

  shards.save(folder + "/shards.index");
  const pf::TarMember label = shards.at(1, "cls");
  shards.will_need(label);
  std::array<std::byte, 1> digit{};
  shards.read(label, digit);
  CHECK(digit[0] == std::byte{'3'} && shards.key(1) == "s3" &&
        shards.describe(1).ends_with("0.tar: s3"));
  CHECK(shards.size() == 5 && shards.extensions().size() == 3 && shards.members(0).size() == 2 &&
        !shards.find(0, "png"));
  CHECK(pf::TarIndex::load("../recorded/shards.index", "shards", {}).fingerprint() ==
        shards.fingerprint());
}

void print_lists(const std::string& folder) {
  using pf::FileList;
  const std::map<std::string, FileList> lists{
      {"classes", FileList::scan_classes("photos")},
      {"flat", FileList::scan_flat("photos", {{".jpg", ".gif"}})},
      {"csv", FileList::read_list("list.csv", {"", "file", "kind"})},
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
    CHECK(files.memory_bytes() > 0);
    files.save(folder + "/photos.index");
  }
}

void look_at_a_loader(const std::string& folder) {
  pf::AnyDataset any = Draws{};
  any.prepare({});
  any.init_worker({});
  any.will_need(0);
  any.get_batch({}, {});
  CHECK(any.has_init_worker() && any.has_get_batch() && any.describe(3) == "3" &&
        any.fingerprint() == 77 && any.device_stages().empty() && any.size() == 23 &&
        any.schema().at(2).is_variable());

  pf::DataLoader loader(
      any, {.batch_size = 4, .num_workers = 1, .trace_file = folder + "/timeline.json"});
  loader.set_stream(nullptr);
  CHECK(loader.size() == 6 && loader.schema().front() == any.schema().front() &&
        !loader.device().is_cuda() && loader.options().rank == 0 &&
        loader.worker_pids().size() == 1);
  pf::Epoch epoch = loader.epoch(0);
  pf::Epoch::Iterator place = epoch.begin();
  CHECK(place->size() == 4);
  place++;
  const pf::Batch batch = *place;
  batch.record_stream(nullptr);
  CHECK(place != epoch.end() && batch.indices()[0] == 4 && batch.skipped_rows().empty() &&
        batch.contains("index"));
  const pf::Tensor& draws = batch["draws"];
  draws.record_stream(nullptr);
  CHECK(draws.host<float>().data() == draws.raw_data() && draws.element_count() == 16 &&
        !draws.is_pinned() && draws.device() == pf::Device::cpu());
  CHECK(pf::Tensor("view", DType::float32, {2}, draws.raw_data(), nullptr).size_bytes() == 8);
  CHECK(loader.stats().samples == 8 && loader.stats().wait_fraction() >= 0);
}

void measure() {
  const auto step = [](const pf::Batch&) {};
  const Seconds brief(0.01);
  const pf::BenchResult result = pf::bench(Draws{}, shuffling(), {step, brief, brief, 1});
  CHECK(result.stats.samples == 23 && result.samples_per_second() > 0 &&
        result.wait_fraction() >= 0 && result.fed_ratio() && !pf::to_text(result).empty());
  const pf::LoaderOptions options{.batch_size = 4, .num_workers = 0};
  CHECK(pf::bench(counting(true), options, {.epochs = 1}).stats.samples == 29);
  const pf::TuneOptions how{.duration = brief, .warm_up = brief, .num_workers = {0}, .rounds = 1};
  const pf::TuneResult tuned = pf::tune(pf::AnyDataset(Draws{}), options, how);
  CHECK(tuned.rows.at(tuned.recommended).median().stats.samples > 0 &&
        !pf::to_text(tuned).empty() && !pf::to_html(tuned, "title").empty());
  CHECK(!pf::tune(counting(true), options, how).rows.empty());
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 2);
  fill_structs();
  print_numbers();
  print_orders();
  print_sources(argv[1]);
  print_lists(argv[1]);
  look_at_a_loader(argv[1]);
  measure();
}
