#pragma once

#include <span>
#include <vector>

#include <pinfeed/sample.hpp>

#include "render/cpu/renderer.hpp"
#include "table/image_table.hpp"

namespace pinfeed::vision::detail {

/// Where a worker finds a source: in a file, in pixels, or as a program's result.
struct Origin {
  FileBytes file{};
  /// It is read when it is needed, if it has no codec.
  ImageHeader header{};
  Picture pixels{};
  std::int32_t program = -1;
  /// For messages, if the source has no name.
  std::string description{};
};

/// Makes a table's pictures on the CPU. Each is made once, and held only until its last use.
class TableRenderer {
 public:
  /// `clock`, if any, is told the phases.
  TableRenderer(const ImageTable& table, std::span<const Origin> origins, Sample* clock = nullptr);

  // Call one of these, once. They throw SampleError, with the source's name.

  void place(std::span<std::byte* const> tensors);
  /// Writes the pixels of the sources that travel as such to their extents in `memory`.
  void copy_sources(std::byte* memory);

 private:
  struct Wanted {
    int uses = 0;
    bool is_made = false;
    HeldPicture picture{};
  };

  Wanted& wanted(Input picture);
  /// Announces one take(). All must come before the first.
  void want(Input picture);
  /// A source's picture holds only its area.
  HeldPicture take(Input picture);
  HeldPicture make_source(std::int32_t number);
  HeldPicture make_program(std::int32_t number);
  void begin(Phase phase) const;

  ImageTable table_;
  std::span<const Origin> origins_;
  Sample* clock_;
  std::vector<Wanted> wanted_;
};

/// The calling thread's, whose memory all its tables share.
Renderer& thread_renderer();

}  // namespace pinfeed::vision::detail
