#include <pinfeed/detail/shared_mapping.hpp>

#include <sys/mman.h>

#include <cerrno>

#include <pinfeed/detail/messages.hpp>

namespace pinfeed::storage {

SharedMapping::SharedMapping(std::size_t size_bytes, int descriptor, std::size_t offset,
                             int more_flags) {
  const int flags = MAP_SHARED | MAP_NORESERVE | more_flags | (descriptor < 0 ? MAP_ANONYMOUS : 0);
  void* start = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, flags, descriptor,
                     static_cast<off_t>(offset));
  if (start == MAP_FAILED) {
    detail::fail("{} of shared memory cannot be mapped: {}.\n  Raise ulimit -v, or ask for less.",
                 detail::format_bytes(size_bytes), detail::errno_text(errno));
  }
  bytes_ = {static_cast<std::byte*>(start), size_bytes};
}

SharedMapping::~SharedMapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

SharedMapping SharedMapping::alias_of(std::span<const std::byte> pages) noexcept {
  SharedMapping alias;
  // An old size of zero asks for a second mapping.
  void* start = mremap(const_cast<std::byte*>(pages.data()), 0, pages.size(), MREMAP_MAYMOVE);
  if (start != MAP_FAILED) alias.bytes_ = {static_cast<std::byte*>(start), pages.size()};
  return alias;
}

}  // namespace pinfeed::storage
