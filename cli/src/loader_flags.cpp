#include "loader_flags.hpp"

#include <pinfeed/sampler.hpp>

namespace pinfeed::cli {
namespace {

Flag& declare_count(Flags& flags, std::string name, OrAutomatic<int>& value, int least,
                    std::string help) {
  const auto take = [&value, least](const std::string& text) {
    value = text == "auto" ? OrAutomatic<int>() : parse_number(text, least);
  };
  Flag& flag = flags.custom(std::move(name), "N|auto", take, std::move(help));
  flag.default_text = "auto";
  return flag;
}

void declare_device(Flags& flags, std::string& device) {
  const auto take = [&device](const std::string& text) {
    if (text.starts_with("cuda:")) {
      parse_number<int>(text.substr(5));
    } else if (text != "auto" && text != "cpu" && text != "cuda") {
      throw UsageError("expected auto, cpu, cuda or cuda:N, not \"" + text + "\"");
    }
    device = text;
  };
  flags.custom("--device", "auto|cpu|cuda[:N]", take, "Where batches are delivered").default_text =
      device;
}

void declare_block_shuffle(Flags& flags, std::shared_ptr<Sampler>& sampler) {
  flags.toggle(
      "--block-shuffle", [&sampler] { sampler = block_shuffled_sampler(); },
      "A shuffle that fetches remote data in blocks");
  const auto given = std::make_shared<BlockLayout>(
      BlockLayout{block_shuffled_sampler()->block_layout().block_samples});
  const auto declare = [&](const char* name, std::size_t BlockLayout::*part, const char* help) {
    const auto take = [&sampler, given, part](const std::string& text) {
      if (!sampler) throw UsageError("it needs --block-shuffle");
      *given.*part = parse_number<std::size_t>(text, 1);
      sampler = given->lanes == 0 ? block_shuffled_sampler(given->block_samples)
                                  : block_shuffled_sampler(given->block_samples, given->lanes);
    };
    flags.custom(name, "N", take, help).default_text =
        *given.*part == 0 ? "up to 256 a rank" : std::to_string(*given.*part);
  };
  declare("--block-samples", &BlockLayout::block_samples, "Neighbours that are fetched together");
  declare("--lanes", &BlockLayout::lanes, "Blocks that all ranks read at once");
}

void declare_order(Flags& flags, LoaderOptions& options) {
  flags.toggle("--shuffle", options.shuffle, "A new random order each epoch");
  declare_block_shuffle(flags, options.sampler);
  flags.number("--seed", options.seed, "The seed of the order and the transforms");
  flags.toggle("--drop-last", options.drop_last, "Leave out a last, smaller batch");
  declare_count(flags, "--rank", options.rank, 0, "auto reads the launcher's variables");
  Flag& size = declare_count(flags, "--world-size", options.world_size, 1, "The number of ranks");
  // Values are taken in the order of declaration, so the rank is known by now.
  size.take = [&options, take = size.take](const std::string& text) {
    take(text);
    if (options.rank.value_or(0) >= options.world_size.value_or(std::numeric_limits<int>::max())) {
      throw UsageError("it must be above --rank, which counts from 0");
    }
  };
  flags.choice("--uneven", options.uneven,
               {{"pad", Uneven::pad}, {"drop", Uneven::drop}, {"exact", Uneven::exact}},
               "For samples that do not divide among the ranks");
}

}  // namespace

void LoaderFlags::declare(Flags& flags) {
  flags.heading("Loader");
  flags.number("--batch-size", options.batch_size, "Samples a batch", 1);
  declare_count(flags, "--num-workers", options.num_workers, 0, "0 loads on the main thread");
  flags.choice("--worker-mode", options.worker_mode,
               {{"process", WorkerMode::process}, {"thread", WorkerMode::thread}},
               "What a worker is");
  flags.toggle(
      "--pin-memory", [this] { options.pin_memory = true; },
      "Page-lock the ring (the default with a GPU)");
  flags.toggle(
      "--no-pin-memory", [this] { options.pin_memory = false; }, "Copy from pageable memory");
  flags.number("--prefetch-batches", options.prefetch_batches, "Batches that are prepared ahead",
               1);
  flags.size("--prefetch-bytes", options.prefetch_bytes,
             "Memory within which more small batches go in flight");
  flags.size("--cache-bytes", options.cache_bytes,
             "Host memory that keeps image files for later epochs");
  declare_device(flags, options.device);
  flags.choice("--decode", options.decode,
               {{"auto", Decode::automatic}, {"cpu", Decode::cpu}, {"gpu", Decode::gpu}},
               "Where JPEGs, PNGs and videos are decoded");
  flags.choice("--shm", options.shm, {{"auto", Shm::automatic}, {"strict", Shm::strict}},
               "strict fails if /dev/shm is too small");
  flags.choice("--on-error", options.on_error, {{"raise", OnError::raise}, {"skip", OnError::skip}},
               "For a sample that cannot be read");
  const auto take_timeout = [this](const std::string& text) {
    options.timeout = std::chrono::duration<double>(parse_number<double>(text));
  };
  flags.custom("--timeout", "SECONDS", take_timeout, "The longest wait for one batch");

  flags.heading("Order");
  flags.number("--epochs", epochs, "Passes over the data", 1);
  declare_order(flags, options);
}

}  // namespace pinfeed::cli
