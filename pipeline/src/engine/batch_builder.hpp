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

  const DecodeCounts& decoded() const noexcept { return decoded_; }

 protected:
  BatchBuilder(SlotContents contents, std::span<const DeviceStage> stages, HostMemory& host_memory);
  ~BatchBuilder() = default;

  /// Brings the fields to the device, but for the variable-length ones that a stage consumes.
  void place_fields();
  bool has_scattered_rows() const;
  std::span<RaggedField> ragged_fields() noexcept { return contents_.ragged; }
  /// Runs the stages and hands over the fields that are left.
  Batch finish();

  virtual Memory place(const DenseField& part) = 0;
  virtual Memory allocate_field(DType dtype, const Shape& shape) = 0;
  virtual std::byte* device_address(const ArenaBlock& block) const = 0;

  /// These two are of the stage that is running.
  std::size_t size() const final;
  std::size_t stage_number() const noexcept { return stage_number_; }

  std::span<const DeviceStage> stages_;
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

  void run_stage(const DeviceStage& stage);

  SlotContents contents_;
  std::vector<Tensor> fields_;
  /// References to them stay valid while more are added.
  std::deque<Tensor> outputs_;
  std::size_t stage_number_ = 0;
  DecodeCounts decoded_;
};

}  // namespace pinfeed::detail
