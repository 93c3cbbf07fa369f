#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "decode/png/png_mask.hpp"
#include "table/table_renderer.hpp"

namespace pinfeed::vision::detail {

/// Puts a table together, and then renders it on the CPU or writes it out for a GPU. Files and
/// pixels must stay valid until then. All else is copied.
class TableWriter {
 public:
  /// Keeps the memory.
  void clear();

  Input add_file(FileBytes file, const ImageHeader& header, const Decoder& decoder,
                 std::string_view name = {});
  /// The file is copied.
  Input add_mask(const MaskFile& file, std::string_view name);
  /// A whole picture, which the statistics count under `route`.
  Input add_pixels(const Picture& pixels, Route route);
  std::int32_t add_program(const Program& program, Input input, std::int32_t other = -1);
  /// The sources and programs of a table that has been written. Returns its first program's number.
  std::int32_t add_table(const ImageTable& table, std::span<const std::byte> files);
  /// Leaves a file of such a table to the worker. `description` names one that has no name.
  void reject(std::int32_t source, std::string description);
  std::uint32_t add_tensor(std::size_t size_bytes);
  /// For a placement's values or erasures. Any number of them may share the result.
  template <class T>
  Extent add_data(std::span<const T> values) {
    return append_aligned(values, data_);
  }
  /// Its part must lie in the results and not be empty, and all that it writes in the tensor.
  void place(const Placement& placement);

  ImageTable table() const { return {sources_, programs_, placements_, tensor_sizes_, data_}; }

  /// Throws SampleError, as write() does.
  void render(std::span<std::byte* const> tensors, Sample* clock = nullptr);

  struct Sizes {
    std::size_t table_bytes = 0;
    std::size_t file_bytes = 0;
  };
  /// Once, before writing: chooses what the worker does, and what it leaves to the GPU. With
  /// `leaves_only_placing`, the worker runs every program. Files that lie in `first_files` keep
  /// their places, and the others follow.
  Sizes share_out(bool leaves_only_placing = false, std::span<const std::byte> first_files = {});
  /// Does the worker's part. `table` is aligned to 16 bytes.
  void write(std::span<std::byte> table, Sample* clock = nullptr) const;
  /// A table's only file may as well be read straight into its block.
  void write_files(std::span<std::byte> files) const;

 private:
  Input add_source(const Source& source, const Origin& origin);
  /// The one at the start of its chain of inputs, or -1.
  std::int32_t source_of(std::int32_t program) const;
  void sort_placements();
  /// The GPU holds all files that one placement reads at once, as of a mosaic.
  void bound_scratch();
  void ship(Input picture, bool leaves_only_placing, std::vector<bool>& shipped);
  /// So that a table holds not many more pixels than it places.
  void shrink_in_worker(std::int32_t number);
  /// The result of the program's first operations becomes a source, which the rest of it reads.
  void run_in_worker(std::int32_t number, std::size_t operations, Size size);
  void add_weights(std::int32_t number);
  ImageTable::Header header() const;

  std::vector<Source> sources_;
  std::vector<Origin> origins_;
  /// By source, for share_out().
  std::vector<std::size_t> placed_pixels_;
  std::vector<ProgramEntry> programs_;
  std::vector<Placement> placements_;
  std::vector<std::uint64_t> tensor_sizes_;
  std::vector<std::byte> data_;
  std::size_t pixel_bytes_ = 0;
};

}  // namespace pinfeed::vision::detail
