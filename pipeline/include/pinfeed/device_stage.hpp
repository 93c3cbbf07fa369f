#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/rng.hpp>
#include <pinfeed/sample.hpp>
#include <pinfeed/stats.hpp>
#include <pinfeed/tensor.hpp>

namespace pinfeed {

/// One row of a variable-length field, where the worker wrote it and where it was copied to.
struct StagedRow {
  std::span<const std::byte> host;
  /// Aligned to 64 bytes, and readable up to the next multiple of 64. The stage may overwrite it.
  std::byte* device = nullptr;
};

/// A batch as a device stage sees it. Nothing taken from it may be kept past the queued work.
class StageBatch {
 public:
  virtual std::size_t size() const = 0;
  virtual std::int64_t epoch() const = 0;
  /// The current device of the calling thread.
  virtual Device device() const = 0;
  /// Queue all work here, behind the copy and the earlier stages, and do not synchronise.
  virtual Stream stream() const = 0;

  /// A field that the workers or an earlier stage wrote. It may be changed in place.
  virtual const Tensor& input(std::string_view name) const = 0;
  /// One of this stage's outputs, not initialised.
  virtual const Tensor& output(std::string_view name) const = 0;
  /// Adds a field whose whole shape is known only now, not initialised.
  virtual Tensor add_output(std::string name, DType dtype, Shape shape) = 0;
  /// All rows of a fixed-size field as the workers wrote them, on the host.
  virtual std::span<const std::byte> host_input(std::string_view name) const = 0;
  /// A row of a variable-length field that this stage consumes.
  virtual StagedRow row(std::string_view name, std::size_t row) const = 0;

  /// Device memory for the queued work, not initialised, aligned to 256 bytes. If earlier batches
  /// hold much of it, the work may wait for them and take theirs over.
  virtual void* scratch(std::size_t bytes) = 0;
  /// Queues a copy of `bytes` into scratch memory. They may be dropped on return.
  virtual void* upload(std::span<const std::byte> bytes) = 0;

  /// One zero per row, in device memory. Set a row's to have a worker repair it, or load it again
  /// with Sample::should_offload() false; the stages then run anew. Asking for this makes the
  /// loader hold the batch back until the stages have finished.
  virtual std::uint32_t* rejections() = 0;

  /// Draws for `row` that are as reproducible as Sample::rng(), and independent of it.
  virtual Rng rng(std::size_t row) const = 0;

  /// For a stage that decodes images: what this batch adds to LoaderStats::decoded.
  virtual void count_decoded(const DecodeCounts& /*counts*/) {}

 protected:
  ~StageBatch() = default;
};

/// Work on a whole batch after it has reached the loader's device, on a side stream.
/// The functions are called on one thread of the loader, for several batches in flight.
///
/// A stage can take heavy work over from the workers, as the image decoders do. The data set leaves
/// that work undone when Sample::should_offload() is true. The stage marks the rows that it cannot
/// finish in StageBatch::rejections(), and workers then load them in full. Both ways must give the
/// same bytes.
struct DeviceStage {
  /// For messages. Data sets can be concatenated if their stages' names are equal, so a name
  /// should spell out the parameters.
  std::string name{};
  /// The fields that it adds. One that has an input's name replaces it. Any of their sides may be
  /// `variable`, and the stage then makes that field with StageBatch::add_output().
  Schema outputs{};
  /// The fields that only it needs, which the batch leaves out.
  std::vector<std::string> consumes{};
  /// For a loader on a GPU.
  std::function<void(StageBatch&)> run{};
  /// For a loader on the CPU, where "device" memory is host memory.
  std::function<void(StageBatch&)> run_on_cpu{};
  /// Mends a rejected row in a worker. The Sample still holds everything that was written to it. A
  /// stream needs this. An indexed data set loads the row again if this is missing or throws.
  std::function<void(Sample&)> repair{};
};

}  // namespace pinfeed
