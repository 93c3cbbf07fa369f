#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/options.hpp>
#include <pinfeed/rng.hpp>

namespace pinfeed {

/// What a Sampler is told about the epoch that it orders.
struct EpochInfo {
  std::size_t dataset_size = 0;
  std::int64_t epoch = 0;
  /// From the seed and the epoch: the same on every rank.
  Rng rng{};
  /// batch_size times world_size when the epoch began. Resuming with other sizes keeps it.
  std::size_t global_batch_size = 1;
};

/// Neighbouring positions of an Order that may share a batch.
struct Stretch {
  /// It begins where the one before it ends.
  std::size_t end = 0;
  /// A sample that is skipped gets a substitute from its own group.
  std::size_t group = 0;
};

/// The order of one epoch over all ranks. The loader shards it.
struct Order {
  std::size_t size = 0;
  /// The sample at a position below `size`. Called on one thread at a time, mostly in sequence.
  std::function<std::size_t(std::size_t position)> index_at{};
  /// Empty, or up to `size`. The loader ends each one as it ends an epoch: with a smaller batch,
  /// and as drop_last and uneven say. A wrapper that moves positions must move these too.
  std::vector<Stretch> stretches{};
};

/// The two arguments of block_shuffled_sampler().
struct BlockLayout {
  std::size_t block_samples = 0;
  std::size_t lanes = 0;
};

/// Chooses each epoch's order. Derive from it for an order of your own.
class Sampler {
 public:
  virtual ~Sampler() = default;

  virtual Order order(const EpochInfo& epoch) = 0;

  /// Stored in a resume state, which a sampler of another name refuses.
  virtual std::string name() const { return "custom"; }

  /// True if order() depends on its argument alone, so the loader may prefetch the next epoch.
  virtual bool is_stateless() const { return false; }

  /// Returns whatever order() depends on besides its argument. A resume state holds the text from
  /// just before the current epoch's order(), which is called again after restore(). Save anything
  /// that the sampler learns later in that epoch with your model. Before the first epoch,
  /// DataLoader::size() calls order() between a save() and a restore().
  virtual std::string save() const { return {}; }
  virtual void restore(std::string_view /*saved*/) {}

  /// Tells how far ahead to look for a sample's neighbours. A wrapper passes it on.
  virtual BlockLayout block_layout() const { return {}; }
};

/// The order 0, 1, 2 and so on.
std::shared_ptr<Sampler> sequential_sampler();

/// A uniform shuffle that takes no memory per sample.
std::shared_ptr<Sampler> shuffled_sampler();

/// A shuffle for remote data, which is fetched `block_samples` neighbours at a time. The ranks
/// together read `lanes` blocks at once: make that a multiple of the world size, 16 times it or
/// more. Automatic gives each rank up to 256 when a run first starts, and a resume keeps that
/// number. Inside a sampler of your own, it is 256 in all.
std::shared_ptr<Sampler> block_shuffled_sampler(std::size_t block_samples = 16,
                                                OrAutomatic<std::size_t> lanes = automatic);

/// Draws `count` samples an epoch (0: one per weight), each in proportion to its weight.
std::shared_ptr<Sampler> weighted_sampler(std::vector<double> weights, std::size_t count = 0,
                                          bool replacement = true);

/// Shuffles, sorts each stretch of `window_batches` batches by length, and shuffles those batches,
/// so that little padding is needed.
std::shared_ptr<Sampler> bucketed_sampler(std::vector<std::size_t> lengths,
                                          std::size_t window_batches = 100);

}  // namespace pinfeed
