#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <pinfeed/detail/job.hpp>
#include <pinfeed/stream_dataset.hpp>

#include "engine/request.hpp"
#include "rows/slot_layout.hpp"

namespace pinfeed::detail {

class RowWriter;

/// The workers' side of a stream. A reader that is not where a request wants it, after a crash, a
/// cancelled prefetch or a resume, is opened anew and wound forward.
class StreamJob final : public Job {
 public:
  StreamJob(StreamDataset stream, std::size_t batch_size, int workers);

  const SlotLayout& layout() const noexcept { return layout_; }
  const StreamDataset& stream() const noexcept { return stream_; }

  void start(int /*worker*/) override {}
  void run(Run& run) override;
  void stop(int worker) noexcept override;
  /// The workers of a stream that is not repeatable may divide one input on purpose.
  bool wants_own_offsets() const noexcept override { return stream_.repeatable; }

 private:
  struct OpenPart {
    std::unique_ptr<StreamReader> reader;
    std::uint64_t seed = 0;
    std::int64_t epoch = 0;
    std::uint64_t part_count = 0;
    std::uint64_t samples_read = 0;
    bool ended = false;
  };

  void repair(RowWriter& writer) const;
  void find_place(OpenPart& part, RowWriter& writer, Run& run) const;

  StreamDataset stream_;
  SlotLayout layout_;
  /// By worker, then by part.
  std::vector<std::map<std::uint64_t, OpenPart>> open_;
};

/// One batch of one part of a stream.
class StreamRequest final : public Request {
 public:
  struct Place {
    std::uint64_t seed = 0;
    std::int64_t epoch = 0;
    std::size_t part = 0;
    std::size_t part_count = 1;
    std::uint64_t samples_before = 0;
    /// What the reader saved after `saved_at` samples.
    std::string saved;
    std::uint64_t saved_at = 0;
  };

  /// `worker` is -1 for the calling thread.
  StreamRequest(std::shared_ptr<const StreamJob> job, Place place, int worker)
      : job_(std::move(job)), place_(std::move(place)), worker_(worker) {}

  const Place& place() const noexcept { return place_; }
  /// Once delivered: what the reader saved after this batch.
  const std::string& saved_after() const noexcept { return saved_after_; }

  RunOffer write(Ring& ring, std::size_t slot) override;
  std::vector<std::size_t> review(const SlotMemory& memory) override;
  std::vector<std::size_t> reject(const SlotMemory& memory,
                                  std::span<const Rejection> rejections) override;
  SlotContents collect(const SlotMemory& memory) override;
  std::string describe(std::int64_t item) const override;

 private:
  std::shared_ptr<const StreamJob> job_;
  Place place_;
  int worker_;
  std::string saved_after_;
  std::exception_ptr original_error_;
};

}  // namespace pinfeed::detail
