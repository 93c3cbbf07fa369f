#pragma once

#include <cstddef>
#include <memory>

namespace pinfeed::test {

/// Each buffer is an allocation of its own, so that the sanitizers know its bounds.
std::shared_ptr<std::byte> copy_to_gpu(const void* bytes, std::size_t size);
/// Waits for the default stream.
void copy_from_gpu(void* to, const std::byte* from, std::size_t size);

}  // namespace pinfeed::test
