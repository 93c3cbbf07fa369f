#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/detail/batch_table.hpp>
#include <pinfeed/detail/lazy_picture.hpp>
#include <pinfeed/dtype.hpp>

// The memory of arrays and tensors whose elements are still to be made. An array is lazy because of
// its address, so its library computes all its views. Any thread may call anything here.

namespace pinfeed::vision::detail {

struct Piece;

/// An array or tensor, in a lazy storage or in ordinary memory.
struct Strided {
  std::uintptr_t address = 0;
  int element_bytes = 1;
  std::vector<std::int64_t> shape;
  /// In elements.
  std::vector<std::int64_t> strides;
};

/// Unreadable pages, and the pieces that they will hold. The first access to the pages renders
/// them, after which they are ordinary memory.
class LazyStorage {
 public:
  /// All zeros. Throws Error if the process has too many, or no addresses for it.
  LazyStorage(std::int64_t count, int element_bytes);
  LazyStorage(const LazyStorage&) = delete;
  LazyStorage& operator=(const LazyStorage&) = delete;
  ~LazyStorage();

  std::byte* data() const noexcept { return pages_; }
  std::size_t size_bytes() const noexcept {
    return static_cast<std::size_t>(count_) * element_bytes_;
  }
  /// Whether it was rendered while it held no picture.
  bool was_never_needed() const noexcept { return was_never_needed_; }

 private:
  friend struct Storages;

  std::int64_t count_;
  int element_bytes_;
  std::byte* pages_ = nullptr;
  bool is_rendered_ = false;
  std::atomic<bool> was_never_needed_ = false;
  /// Later ones overwrite earlier ones. Together they cover every element.
  std::vector<Piece> pieces_;
};

enum class MemoryState : std::uint8_t { ordinary, rendered, lazy };
MemoryState state_at(std::uintptr_t address);
/// Whether the storage there is lazy, and holds more than fills and copied elements.
bool has_pictures_at(std::uintptr_t address);
/// Renders the storage there, if it is lazy, and returns its number of pictures. Throws
/// SampleError.
int render_at(std::uintptr_t address);

/// Of the files and pixels that all of the process's lazy pictures are made from.
std::size_t held_picture_bytes();
/// Whether it holds more than twice the memory that it would take once rendered.
bool is_wasteful(const LazyPicture& picture);
void render_wasteful_storages();

/// Puts the handler of SIGSEGV that renders storages before any other. It calls `after_render`,
/// perhaps on a thread of native code.
void guard_lazy_pages(void (*after_render)());
/// The number of pictures that the handler has rendered since the last call.
int take_faulted_pictures();
/// Throws, once, what the handler could not.
void rethrow_fault_error();

// These return false or nothing, and change nothing, for what pieces cannot express.

/// `to` is lazy. `from` broadcasts to it, and is copied now if it is not lazy.
bool assign(const Strided& to, const Strided& from);

/// A picture through a table.
struct Levels {
  LazyPicture picture;
  /// 256 elements for each channel. Empty for the levels themselves.
  std::string table;
};
/// For views of the shape (channels, height, width).
bool assign(const Strided& to, const Levels& from);
std::optional<Levels> levels_of(const Strided& view);
/// For views of the shape (1, height, width). Reading takes float32, and keeps 16 of its 24 bits.
bool assign_float_plane(const Strided& to, const LazyPicture& plane, DType dtype);
std::optional<LazyPicture> float_plane_of(const Strided& view);

/// An elementwise call. It lists the few values that its operands can have, the library runs the
/// call on those, and the results become the new pieces' tables.
class ElementMap {
 public:
  /// For one to three operands that broadcast to a result of this shape and these strides.
  static std::unique_ptr<ElementMap> of(std::span<const Strided> operands,
                                        const std::vector<std::int64_t>& shape,
                                        const std::vector<std::int64_t>& strides);
  ~ElementMap();

  /// Of each operand's values.
  std::size_t size() const noexcept;
  std::size_t size_bytes(std::size_t operand) const;
  void copy_values(std::size_t operand, std::byte* to) const;
  /// Vector and scalar code disagree on the lesser of 0.0 and -0.0.
  bool has_negative_zero() const;
  /// `to` has the shape and strides that were given. For floats, `infinity` has its bits: a NaN is
  /// refused, since its bits depend on the element's position.
  bool write(const Strided& to, const std::byte* results, std::uint64_t infinity) const;

 private:
  struct State;
  explicit ElementMap(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

/// Turns lazy views into a table's placements. It must outlive the table's store() or render().
class ViewPlacer {
 public:
  ViewPlacer(BatchTable& table, bool is_for_gpu);
  ~ViewPlacer();

  /// Takes the view as it is now, for a dense tensor with these strides.
  bool take(const Strided& view, const std::vector<std::int64_t>& strides);
  /// The view that was taken last fills this tensor.
  void place(std::uint32_t tensor);
  /// Once, after the last place().
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pinfeed::vision::detail
