#include <algorithm>
#include <utility>

#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/permutation.hpp>
#include <pinfeed/vision/aspect_buckets.hpp>

#include "steps/resize_to_bucket.hpp"

namespace pinfeed::vision {
namespace {

class AspectBucketSampler final : public Sampler {
 public:
  AspectBucketSampler(const std::vector<Size>& sizes, const std::vector<Size>& buckets)
      : members_(buckets.size()), size_(sizes.size()) {
    pinfeed::detail::Fingerprint choices;
    for (std::size_t index = 0; index < sizes.size(); ++index) {
      const Size size = sizes[index];
      if (std::min(size.height, size.width) < (size == Size() ? 0 : 1)) {
        pinfeed::detail::fail(
            "image {} has the height {} and the width {}. Give both above 0, or both 0.", index,
            size.height, size.width);
      }
      const std::size_t bucket = detail::nearest_bucket(buckets, size == Size() ? Size(1) : size);
      members_[bucket].push_back(index);
      choices.add(bucket);
    }
    name_ = fmt::format("aspect buckets ({:016x})", choices.value());
  }

  /// Shuffles each bucket, cuts it into global batches, and shuffles all of those.
  Order order(const EpochInfo& epoch) override {
    using pinfeed::detail::Permutation;
    if (epoch.dataset_size != size_) {
      pinfeed::detail::fail(
          "the sampler has {} sizes, and the data set {} samples.\n"
          "  Give one size for each sample.",
          size_, epoch.dataset_size);
    }
    const std::size_t batch_size = std::max<std::size_t>(epoch.global_batch_size, 1);
    std::vector<Permutation> shuffles;
    // A bucket, and a place in its shuffle.
    std::vector<std::pair<std::size_t, std::size_t>> batches;
    for (std::size_t bucket = 0; bucket < members_.size(); ++bucket) {
      shuffles.emplace_back(members_[bucket].size(), epoch.rng.fork(bucket + 1));
      for (std::size_t first = 0; first < members_[bucket].size(); first += batch_size)
        batches.emplace_back(bucket, first);
    }
    const Permutation turns(batches.size(), epoch.rng.fork(0));
    Order order{size_};
    std::vector<std::size_t> indices;
    indices.reserve(size_);
    for (std::size_t turn = 0; turn < batches.size(); ++turn) {
      const auto [bucket, first] = batches[turns(turn)];
      const std::vector<std::size_t>& members = members_[bucket];
      for (std::size_t i = first; i < std::min(first + batch_size, members.size()); ++i)
        indices.push_back(members[shuffles[bucket](i)]);
      order.stretches.push_back({indices.size(), bucket});
    }
    order.index_at = [indices = std::move(indices)](std::size_t position) {
      return indices[position];
    };
    return order;
  }

  std::string name() const override { return name_; }
  bool is_stateless() const override { return true; }

 private:
  std::vector<std::vector<std::size_t>> members_;
  std::size_t size_;
  std::string name_;
};

}  // namespace

std::vector<Size> aspect_buckets(int resolution, int step, int min_side, int max_side) {
  constexpr int kMost = detail::kMaxSide / 2;
  const std::int64_t least = min_side != 0 ? min_side : resolution / 4;
  const std::int64_t most = max_side != 0 ? max_side : std::int64_t{2} * resolution;
  if (step < 1 || step > resolution || resolution > kMost || least < 0 || least > resolution ||
      most < resolution || most > detail::kMaxSide) {
    pinfeed::detail::fail(
        "aspect_buckets has the resolution {}, the step {} and sides from {} to {}.\n  The step "
        "must be 1 to the resolution, which must lie within the sides' bounds and be at most {}.",
        resolution, step, least, most, kMost);
  }
  std::vector<Size> buckets{resolution / step * step};
  for (auto side = std::max<std::int64_t>((least + step - 1) / step, 1) * step; side <= most;
       side += step) {
    const std::int64_t other =
        std::min(most, std::int64_t{resolution} * resolution / side) / step * step;
    if (other < std::max<std::int64_t>(least, 1)) continue;
    buckets.emplace_back(static_cast<int>(side), static_cast<int>(other));
    buckets.emplace_back(static_cast<int>(other), static_cast<int>(side));
  }
  std::ranges::sort(buckets, {}, [](Size size) { return std::pair(size.width, size.height); });
  buckets.erase(std::unique(buckets.begin(), buckets.end()), buckets.end());
  return buckets;
}

std::shared_ptr<Sampler> aspect_bucket_sampler(const std::vector<Size>& sizes,
                                               const std::vector<Size>& buckets) {
  try {
    detail::check_alone(ResizeToBucket{buckets});
  } catch (const detail::StepError& error) {
    throw Error("aspect_bucket_sampler: " + error.cause);
  }
  return std::make_shared<AspectBucketSampler>(sizes, buckets);
}

}  // namespace pinfeed::vision
