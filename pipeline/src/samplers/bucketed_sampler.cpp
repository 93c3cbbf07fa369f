#include <algorithm>
#include <utility>

#include <pinfeed/sampler.hpp>

#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/permutation.hpp>

namespace pinfeed {
namespace {

using SharedLengths = std::shared_ptr<const std::vector<std::size_t>>;

/// Works out one window at a time, so starting anywhere costs one window.
class BucketedOrder {
 public:
  BucketedOrder(SharedLengths lengths, std::size_t window_batches, const EpochInfo& epoch)
      : lengths_(std::move(lengths)),
        shuffle_(epoch.dataset_size, epoch.rng.fork(0)),
        rng_(epoch.rng.fork(1)),
        batch_size_(std::max<std::size_t>(epoch.global_batch_size, 1)),
        whole_batches_end_(epoch.dataset_size / batch_size_ * batch_size_),
        window_size_(std::min(window_batches, epoch.dataset_size / batch_size_) * batch_size_) {}

  std::size_t operator()(std::size_t position) {
    // A last, partial batch stays unsorted, or drop_last would always drop long samples.
    if (position >= whole_batches_end_) return shuffle_(position);
    if (position - window_start_ >= window_.size()) fill_window(position / window_size_);
    return window_[position - window_start_];
  }

 private:
  void fill_window(std::size_t number) {
    const std::size_t start = number * window_size_;
    const std::size_t size = std::min(window_size_, whole_batches_end_ - start);
    // Equal lengths keep their shuffled order, whatever the library's sort does with ties.
    std::vector<std::pair<std::size_t, std::size_t>> by_length(size);
    for (std::size_t i = 0; i < size; ++i) {
      by_length[i] = {(*lengths_)[shuffle_(start + i)], start + i};
    }
    std::ranges::sort(by_length);

    const detail::Permutation batches(size / batch_size_, rng_.fork(number));
    window_.resize(size);
    window_start_ = start;
    for (std::size_t batch = 0; batch < size / batch_size_; ++batch) {
      const std::size_t from = batches(batch) * batch_size_;
      for (std::size_t row = 0; row < batch_size_; ++row) {
        window_[batch * batch_size_ + row] = shuffle_(by_length[from + row].second);
      }
    }
  }

  SharedLengths lengths_;
  detail::Permutation shuffle_;
  Rng rng_;
  std::size_t batch_size_;
  std::size_t whole_batches_end_;
  std::size_t window_size_;
  std::size_t window_start_ = 0;
  std::vector<std::size_t> window_;
};

class BucketedSampler final : public Sampler {
 public:
  BucketedSampler(std::vector<std::size_t> lengths, std::size_t window_batches)
      : lengths_(std::make_shared<std::vector<std::size_t>>(std::move(lengths))),
        window_batches_(window_batches),
        name_(fmt::format("bucketed (windows of {} batches, lengths {:016x})", window_batches,
                          detail::Fingerprint().add(*lengths_).value())) {}

  Order order(const EpochInfo& epoch) override {
    if (epoch.dataset_size != lengths_->size()) {
      detail::fail(
          "the sampler has {} lengths, and the data set {} samples.\n"
          "  Give one length for each sample.",
          lengths_->size(), epoch.dataset_size);
    }
    return {epoch.dataset_size, BucketedOrder(lengths_, window_batches_, epoch)};
  }
  std::string name() const override { return name_; }
  bool is_stateless() const override { return true; }

 private:
  SharedLengths lengths_;
  std::size_t window_batches_;
  std::string name_;
};

}  // namespace

std::shared_ptr<Sampler> bucketed_sampler(std::vector<std::size_t> lengths,
                                          std::size_t window_batches) {
  if (window_batches == 0) detail::fail("window_batches is 0, and must be at least 1.");
  return std::make_shared<BucketedSampler>(std::move(lengths), window_batches);
}

}  // namespace pinfeed
