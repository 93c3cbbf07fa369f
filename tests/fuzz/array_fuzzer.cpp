// .npy and IDX files, plain and gzipped.

#include <vector>

#include "arrays/array.hpp"
#include "harness.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace pinfeed;
  return fuzz::accept_or_refuse(data, size, [](std::string_view bytes) {
    constexpr std::size_t kMostBytes = 1 << 20;
    const auto array = sources::Array::open(storage::InputFile(fuzz::as_file(bytes)),
                                            {.max_unpacked_bytes = kMostBytes});
    static_cast<void>(array.fingerprint());
    std::size_t elements = 1;
    for (const std::int64_t extent : array.shape()) elements *= static_cast<std::size_t>(extent);
    fuzz::require(elements <= std::max(bytes.size(), kMostBytes), "the data holds the whole shape");
    std::vector<std::byte> rows(elements * size_of(array.dtype()));
    array.copy_rows(0, rows);
    rows.resize(elements * sizeof(std::int64_t));
    if (sources::is_integer(array.dtype())) array.widen_rows(0, rows);
  });
}
