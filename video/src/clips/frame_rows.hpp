#pragma once

#include <optional>
#include <vector>

#include <pinfeed/device_stage.hpp>

#include "clips/clip_block.hpp"

namespace pinfeed::video::detail {

/// A batch of clips as the image stage sees it: with a row for each frame.
class FrameRows final : public StageBatch {
 public:
  struct Clip {
    ClipHeader header;
    StagedRow block;
    /// Of all its pictures, in device memory.
    std::byte* pixels = nullptr;
    /// Of a shared table: a copy for each picture, whose source is that picture.
    std::vector<std::vector<std::byte>> tables{};
  };

  /// Takes device memory for the pixels that the tables lack. `name` is the first view's. Throws
  /// Error for a row without a clip.
  FrameRows(StageBatch& clips, const std::string& name, int frames);

  std::span<const Clip> clips() const { return clips_; }

  std::size_t size() const override { return clips_.size() * frames_; }
  StagedRow row(std::string_view name, std::size_t row) const override;
  Tensor add_output(std::string name, DType dtype, Shape shape) override;

  std::int64_t epoch() const override { return batch_.epoch(); }
  Device device() const override { return batch_.device(); }
  Stream stream() const override { return batch_.stream(); }
  const Tensor& output(std::string_view name) const override { return batch_.output(name); }
  void* scratch(std::size_t bytes) override { return batch_.scratch(bytes); }
  void* upload(std::span<const std::byte> bytes) override { return batch_.upload(bytes); }

  // These go by clips, and the image stage has no use for them here.
  const Tensor& input(std::string_view /*name*/) const override { refuse(); }
  std::span<const std::byte> host_input(std::string_view /*name*/) const override { refuse(); }
  std::uint32_t* rejections() override { refuse(); }
  Rng rng(std::size_t /*row*/) const override { refuse(); }

 private:
  static void point_tables_at_pixels(Clip& clip);
  [[noreturn]] static void refuse();

  StageBatch& batch_;
  std::size_t frames_;
  std::vector<Clip> clips_;
  /// For a field that is a list: the clip whose frames are being asked for, and how many were.
  std::optional<Tensor> listed_;
  std::size_t listed_frames_ = 0;
};

}  // namespace pinfeed::video::detail
