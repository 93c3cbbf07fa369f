#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

// Address ranges that fault until they are filled. The caller keeps calls from running at once.

namespace pinfeed::vision::detail {

/// Throws Error.
std::byte* reserve_pages(std::size_t size_bytes);
void release_pages(std::byte* pages, std::size_t size_bytes, bool were_filled) noexcept;
/// `fill`, if any, writes to zeroed memory, which then takes the pages' place at once: no other
/// thread sees them half written. Throws Error.
void fill_pages(std::byte* pages, std::size_t size_bytes,
                const std::function<void(std::byte*)>& fill);

/// Asks `mend` first about every SIGSEGV. If it returns false, the earlier handler gets the signal.
void handle_page_faults(bool (*mend)(std::uintptr_t address));

}  // namespace pinfeed::vision::detail
