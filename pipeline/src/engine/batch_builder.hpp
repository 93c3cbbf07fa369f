#pragma once

#include <deque>
#include <span>
#include <vector>

#include <pinfeed/batch.hpp>
#include <pinfeed/device_stage.hpp>

#include "engine/host_memory.hpp"
#include "engine/request.hpp"

namespace pinfeed::detail {

/// Turns a slot's contents into a Batch: gathers variable-length fields, brings each field to the
/// device and runs the stages. A subclass says what the device's memory is.
class BatchBuilder : public StageBatch {
 public:
  BatchBuilder(const BatchBuilder&) = delete;
  BatchBuilder& operator=(const BatchBuilder&) = delete;

  /// None for the last batch of a stream's part if that is empty, since a kernel needs rows.
  std::span<const DeviceStage> stages_to_run() const {
    return stages_.first(size() > 0 ? stages_.size() : 0);
  }
  /// Around the run of each of those.
  void begin_stage();
  void end_stage();
  /// Hands over the fields that are left.
  Batch take_batch();
  const DecodeCounts& decoded() const noexcept { return decoded_; }

 protected:
  BatchBuilder(SlotContents contents, std::span<const DeviceStage> stages, HostMemory& host_memory);
  ~BatchBuilder() = default;

  /// Brings the fields to the device, but for the variable-length ones that a stage consumes.
  void place_fields();
  bool has_scattered_rows() const;
  std::span<RaggedField> ragged_fields() noexcept { return contents_.ragged; }

  virtual Memory place(const DenseField& part) = 0;
  virtual Memory allocate_field(DType dtype, const Shape& shape) = 0;
  virtual std::byte* device_address(const ArenaBlock& block) const = 0;

  std::size_t size() const final { return contents_.stage_rows(); }
  std::size_t stage_number() const noexcept { return stage_number_; }

  HostMemory& host_memory_;

 private:
  std::int64_t epoch() const final { return contents_.epoch; }
  const Tensor& input(std::string_view name) const final;
  const Tensor& output(std::string_view name) const final;
  Tensor add_output(std::string name, DType dtype, Shape shape) final;
  std::span<const std::byte> host_input(std::string_view name) const final;
  StagedRow row(std::string_view name, std::size_t row) const final;
  Rng rng(std::size_t row) const final;
  void count_decoded(const DecodeCounts& counts) final;

  std::span<const DeviceStage> stages_;
  SlotContents contents_;
  std::vector<Tensor> fields_;
  /// References to them stay valid while more are added.
  std::deque<Tensor> outputs_;
  std::size_t stage_number_ = 0;
  DecodeCounts decoded_;
};

}  // namespace pinfeed::detail
