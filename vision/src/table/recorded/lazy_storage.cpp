#include <pinfeed/detail/lazy_storage.hpp>

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <bit>
#include <exception>
#include <map>
#include <mutex>
#include <unordered_set>
#include <utility>

#include <pinfeed/error.hpp>

#include "table/recorded/guarded_pages.hpp"
#include "table/recorded/picture_node.hpp"
#include "table/recorded/piece.hpp"
#include "table/recorded/piece_placer.hpp"

namespace pinfeed::vision::detail {
namespace {

/// A rendered storage takes two of the 65,530 mappings that Linux allows a process.
constexpr std::size_t kMostStorages = 20'000;
constexpr std::int64_t kMostStorageElements = std::int64_t{1} << 36;

/// Each write looks at all the pieces, and a piece should stand for many elements.
std::size_t most_pieces(std::int64_t elements) {
  return static_cast<std::size_t>(std::min<std::int64_t>(64 + elements / 256, 1 << 15));
}

bool has_picture(const Piece& piece) { return piece.plane.has_value(); }
bool has_elements(const Piece& piece) { return piece.kind == Piece::Kind::elements; }

/// Adds up the files and pixels that some pictures are made from.
class Scale {
 public:
  // NOLINTNEXTLINE(misc-no-recursion): a picture's depth is limited
  void add(const PictureNode* node) {
    if (node == nullptr || !seen_.insert(node).second) return;
    held_bytes_ += node->file ? node->file->held_bytes() : node->held_pixels.own();
    add(node->input.get());
    add(node->other.get());
  }

  bool outweighs(std::size_t rendered_bytes) const { return held_bytes_ > 2 * rendered_bytes; }

 private:
  std::unordered_set<const PictureNode*> seen_;
  std::size_t held_bytes_ = 0;
};

/// The view's elements, whose x is their address at the other strides. Nothing unless it has some,
/// and broadcasts to `shape`.
std::optional<AddressBox> box_of(const Strided& view, const std::vector<std::int64_t>& shape,
                                 const std::vector<std::int64_t>& strides) {
  if (view.shape.size() > shape.size()) return {};
  const std::size_t added = shape.size() - view.shape.size();
  AddressBox box;
  box.axes.reserve(shape.size());
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::int64_t length = i < added ? 1 : view.shape[i - added];
    if (shape[i] < 1 || (length != 1 && length != shape[i])) return {};
    box.axes.push_back({shape[i], {length == 1 ? 0 : view.strides[i - added], strides[i]}});
  }
  box.normalise();
  return box;
}

/// Takes out the axes along which a view is broadcast, as axes of its copy.
std::vector<BoxAxis> take_repeats(AddressBox& box) {
  std::vector<BoxAxis> repeats;
  for (; !box.axes.empty() && box.axes.back().step.address == 0; box.axes.pop_back())
    repeats.push_back({box.axes.back().length, {box.axes.back().step.x}});
  return repeats;
}

std::vector<Piece> pieces_of_memory(const Strided& from, AddressBox box) {
  const auto* memory = reinterpret_cast<const char*>(from.address);  // NOLINT(*-no-int-to-ptr)
  const std::int64_t all = box.count();
  const std::vector<BoxAxis> repeats = take_repeats(box);
  std::swap(box.origin.address, box.origin.x);
  for (BoxAxis& axis : box.axes) std::swap(axis.step.address, axis.step.x);

  std::vector<Piece> pieces;
  // A value for each channel, or for each image of a batch.
  if (box.count() <= std::clamp<std::int64_t>(all / 1024, 4, 4096)) {
    for_each_spot(box, [&](const Spot& spot) {
      Piece& piece = pieces.emplace_back();
      piece.values = Values(copy_elements(memory, {spot}, from.element_bytes));
      piece.set_box({{spot.address}, repeats});
    });
    return pieces;
  }
  box.normalise();
  Piece& piece = pieces.emplace_back(Piece{Piece::Kind::elements});
  piece.values = Values(copy_elements(memory, box, from.element_bytes));
  number_elements(box);
  box.axes.insert(box.axes.end(), repeats.begin(), repeats.end());
  piece.set_box(std::move(box));
  return pieces;
}

std::optional<std::vector<Piece>> pieces_in_view(const std::vector<Piece>& stored,
                                                 AddressBox view) {
  const std::vector<BoxAxis> repeats = take_repeats(view);
  const std::int64_t last = view.last_address();
  const auto in_copy = [](const Spot& spot) { return Spot{spot.other_x, spot.x, spot.y}; };
  std::vector<Piece> pieces;
  std::vector<AddressBox> meetings;
  for (const Piece& piece : stored) {
    if (piece.is_apart_from(view.origin.address, last)) continue;
    meetings.clear();
    if (!intersect_boxes(piece.box, view, meetings)) return {};
    for (AddressBox& box : meetings) {
      box.origin = in_copy(box.origin);
      for (BoxAxis& axis : box.axes) axis.step = in_copy(axis.step);
      box.axes.insert(box.axes.end(), repeats.begin(), repeats.end());
      pieces.push_back(piece.with_box(std::move(box)));
    }
  }
  return pieces;
}

}  // namespace

/// All of the process's, by address.
struct Storages {
  /// Recursive, since a thread that holds it can still fault on memory that is not ours.
  using Lock = std::unique_lock<std::recursive_mutex>;

  static Storages& get() {
    static Storages* const storages = [] {
      // The child's only thread has another id, so it could not unlock the parent's mutex.
      pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); },
                     [] { std::construct_at(&get().mutex); });
      return new Storages;
    }();
    return *storages;
  }

  LazyStorage* at(std::uintptr_t address) const {
    const auto after = by_address.upper_bound(address);
    if (after == by_address.begin()) return nullptr;
    const auto& [first, storage] = *std::prev(after);
    return address - first < storage->size_bytes() ? storage : nullptr;
  }

  LazyStorage* lazy_at(std::uintptr_t address) const {
    LazyStorage* storage = at(address);
    return storage != nullptr && !storage->is_rendered_ ? storage : nullptr;
  }

  bool has_pictures(std::uintptr_t address) const {
    const LazyStorage* storage = lazy_at(address);
    return storage != nullptr && std::ranges::any_of(storage->pieces_, has_picture);
  }

  /// Moves the box of a view to the storage's addresses, if it consists of its elements.
  static bool locate(const LazyStorage& storage, const Strided& view, AddressBox& box) {
    const auto lead =
        static_cast<std::int64_t>(view.address - reinterpret_cast<std::uintptr_t>(storage.pages_));
    if (view.element_bytes != storage.element_bytes_ || lead % view.element_bytes != 0)
      return false;
    box.origin.address += lead / view.element_bytes;
    return box.origin.address >= 0 && box.last_address() < storage.count_;
  }

  std::optional<std::vector<Piece>> read(const Strided& from, AddressBox box) const {
    const LazyStorage* storage = lazy_at(from.address);
    if (storage == nullptr) return pieces_of_memory(from, std::move(box));
    if (!locate(*storage, from, box)) return {};
    return pieces_in_view(storage->pieces_, std::move(box));
  }

  bool overlap(const Strided& to, const Strided& from) const {
    const LazyStorage* storage = lazy_at(to.address);
    if (storage == nullptr || storage != lazy_at(from.address)) return false;
    std::optional<AddressBox> written = box_of(to, to.shape, to.strides);
    std::optional<AddressBox> read = box_of(from, to.shape, to.strides);
    if (!written || !read || !locate(*storage, to, *written) || !locate(*storage, from, *read))
      return true;
    if (written->origin == read->origin && written->axes == read->axes) return false;
    take_repeats(*read);
    std::vector<AddressBox> meetings;
    return !written->is_nested() || !intersect_boxes(*written, *read, meetings) ||
           !meetings.empty();
  }

  bool store(const Strided& to, std::vector<Piece> pieces) const {
    LazyStorage* storage = lazy_at(to.address);
    std::optional<AddressBox> box = box_of(to, to.shape, to.strides);
    if (storage == nullptr || !box || !box->is_nested()) return false;
    const std::int64_t unmoved = box->origin.address;
    if (!locate(*storage, to, *box) || !std::ranges::all_of(pieces, can_be_placed)) return false;
    std::vector<Piece>& stored = storage->pieces_;
    const bool replaces_all = box->count() == storage->count_;
    if (pieces.size() + (replaces_all ? 0 : stored.size()) > most_pieces(storage->count_))
      return false;
    if (!pays_to_record(stored, pieces, box->count())) return false;

    const std::int64_t last = box->last_address();
    std::vector<AddressBox> meetings;
    std::erase_if(stored, [&](const Piece& old) {
      if (replaces_all) return true;
      if (old.box.origin.address < box->origin.address || old.last_address > last) return false;
      meetings.clear();
      return intersect_boxes(old.box, *box, meetings) && count_spots(meetings) == old.box.count();
    });
    for (Piece& piece : pieces) {
      piece.box.origin.address += box->origin.address - unmoved;
      piece.last_address += box->origin.address - unmoved;
      stored.push_back(std::move(piece));
    }
    return true;
  }

  /// Not for an array that only gets other data. One such write may be a batch's first image.
  static bool pays_to_record(const std::vector<Piece>& stored, const std::vector<Piece>& pieces,
                             std::int64_t elements) {
    if (std::ranges::any_of(pieces, has_picture) || std::ranges::any_of(stored, has_picture))
      return true;
    constexpr std::int64_t kFewElements = 16;
    return elements > kFewElements && (std::ranges::none_of(pieces, has_elements) ||
                                       std::ranges::none_of(stored, has_elements));
  }

  static int render(LazyStorage& storage) {
    const std::vector<Piece>& pieces = storage.pieces_;
    const auto is_zero = [](const Piece& piece) {
      return piece.kind == Piece::Kind::constant &&
             piece.values.bytes().find_first_not_of('\0') == std::string_view::npos;
    };
    if (std::ranges::all_of(pieces, is_zero)) return finish(storage, nullptr);
    return finish(storage, [&](std::byte* memory) {
      BatchTable table;
      PiecePlacer placer(table.writer(), false);
      placer.add(pieces, storage.element_bytes_, table.add_tensor(storage.size_bytes()));
      placer.finish();
      table.render({&memory, 1});
    });
  }

  void render_wasteful() const {
    for (const auto& [address, storage] : by_address) {
      Scale scale;
      for (const Piece& piece : storage->pieces_)
        if (piece.plane) scale.add(piece.plane->picture.node().get());
      try {
        if (scale.outweighs(storage->size_bytes())) render(*storage);
      } catch (const SampleError&) {  // NOLINT(bugprone-empty-catch): whoever reads it gets this.
      }
    }
  }

  static int finish(LazyStorage& storage, const std::function<void(std::byte*)>& fill) {
    fill_pages(storage.pages_, storage.size_bytes(), fill);
    storage.is_rendered_ = true;
    std::unordered_set<const void*> pictures;
    std::unordered_set<const void*> float_planes;
    for (const Piece& piece : storage.pieces_) {
      auto& seen = piece.kind == Piece::Kind::floats ? float_planes : pictures;
      if (piece.plane) seen.insert(piece.plane->picture.identity());
    }
    storage.pieces_ = {};
    storage.was_never_needed_ = pictures.empty() && float_planes.empty();
    return static_cast<int>(pictures.size() + (float_planes.size() + 2) / 3);
  }

  /// The fault is the thread's own, in code that reads an array, so it holds no lock of malloc's.
  static bool mend_fault(std::uintptr_t address) {
    Storages& self = get();
    const Lock lock(self.mutex);
    LazyStorage* storage = self.at(address);
    if (storage == nullptr) return false;
    // Another thread was first.
    if (storage->is_rendered_) return true;
    try {
      self.faulted_pictures += render(*storage);
    } catch (...) {
      self.fault_error = std::current_exception();
      try {
        finish(*storage, nullptr);
      } catch (const Error&) {
        return false;
      }
    }
    if (self.faulted_pictures > 0) self.after_render();
    return true;
  }

  std::recursive_mutex mutex;
  std::map<std::uintptr_t, LazyStorage*> by_address;
  void (*after_render)() = nullptr;
  int faulted_pictures = 0;
  std::exception_ptr fault_error;
};

namespace {

template <class Use>
auto with_storages(const Use& use) {
  Storages& storages = Storages::get();
  const Storages::Lock lock(storages.mutex);
  return use(storages);
}

}  // namespace

LazyStorage::LazyStorage(std::int64_t count, int element_bytes)
    : count_(count), element_bytes_(element_bytes), pieces_(1) {
  if (count < 1 || count > kMostStorageElements || element_bytes < 1 || element_bytes > 8 ||
      !std::has_single_bit(static_cast<unsigned>(element_bytes)))
    throw Error(fmt::format("{} elements of {} bytes cannot be lazy.", count, element_bytes));
  pieces_[0].values = Values(std::string(element_bytes, 0));
  pieces_[0].set_box({{}, {{count, {1}}}});
  with_storages([&](Storages& storages) {
    if (storages.by_address.size() >= kMostStorages)
      throw Error(fmt::format("{} arrays are lazy already.", kMostStorages));
    pages_ = reserve_pages(size_bytes());
    storages.by_address[reinterpret_cast<std::uintptr_t>(pages_)] = this;
  });
}

LazyStorage::~LazyStorage() {
  with_storages([&](Storages& storages) {
    storages.by_address.erase(reinterpret_cast<std::uintptr_t>(pages_));
    release_pages(pages_, size_bytes(), is_rendered_);
  });
}

MemoryState state_at(std::uintptr_t address) {
  return with_storages([&](const Storages& storages) {
    if (storages.lazy_at(address) != nullptr) return MemoryState::lazy;
    return storages.at(address) != nullptr ? MemoryState::rendered : MemoryState::ordinary;
  });
}

bool has_pictures_at(std::uintptr_t address) {
  return with_storages([&](const Storages& storages) { return storages.has_pictures(address); });
}

int render_at(std::uintptr_t address) {
  return with_storages([&](const Storages& storages) {
    LazyStorage* storage = storages.lazy_at(address);
    return storage == nullptr ? 0 : Storages::render(*storage);
  });
}

std::size_t held_picture_bytes() { return HeldBytes::total(); }

bool is_wasteful(const LazyPicture& picture) {
  Scale scale;
  scale.add(picture.node().get());
  return scale.outweighs(pixel_count(picture.size()) * sizeof(Pixel));
}

void render_wasteful_storages() {
  with_storages([](const Storages& storages) { storages.render_wasteful(); });
}

void guard_lazy_pages(void (*after_render)()) {
  with_storages([&](Storages& storages) {
    storages.after_render = after_render;
    handle_page_faults(Storages::mend_fault);
  });
}

int take_faulted_pictures() {
  return with_storages(
      [](Storages& storages) { return std::exchange(storages.faulted_pictures, 0); });
}

void rethrow_fault_error() {
  const std::exception_ptr error =
      with_storages([](Storages& storages) { return std::exchange(storages.fault_error, {}); });
  if (error) std::rethrow_exception(error);
}

std::optional<std::vector<Piece>> read_pieces(const Strided& from,
                                              const std::vector<std::int64_t>& shape,
                                              const std::vector<std::int64_t>& strides) {
  std::optional<AddressBox> box = box_of(from, shape, strides);
  if (!box || from.element_bytes > 8) return {};
  return with_storages(
      [&](const Storages& storages) { return storages.read(from, std::move(*box)); });
}

bool store_pieces(const Strided& to, std::vector<Piece> pieces) {
  return with_storages(
      [&](const Storages& storages) { return storages.store(to, std::move(pieces)); });
}

bool views_overlap(const Strided& to, const Strided& from) {
  return with_storages([&](const Storages& storages) { return storages.overlap(to, from); });
}

bool assign(const Strided& to, const Strided& from) {
  if (to.element_bytes != from.element_bytes || state_at(to.address) != MemoryState::lazy ||
      views_overlap(to, from))
    return false;
  std::optional<std::vector<Piece>> pieces = read_pieces(from, to.shape, to.strides);
  return pieces && store_pieces(to, std::move(*pieces));
}

}  // namespace pinfeed::vision::detail
