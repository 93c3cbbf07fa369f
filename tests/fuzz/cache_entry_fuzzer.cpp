// Damage to an entry of the disk cache: two bytes for its new length, two for a place, and what to
// write there.
// library: storage

#include <algorithm>
#include <vector>

#include "cache/cached_object.hpp"
#include "harness.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace pinfeed;
  if (size < 4) return 0;
  std::vector<std::byte> content(1300);
  for (std::size_t i = 0; i < content.size(); ++i) content[i] = static_cast<std::byte>(i % 251);
  const storage::Object object{"http://b/k", content.size(), "\"v\"", fuzz::scratch_folder()};
  storage::CachedObject(object).store(0, content);
  std::vector<std::byte> loaded(content.size());
  fuzz::require(storage::CachedObject(object).load(0, loaded).empty(), "storing mends an entry");

  const auto number_at = [&](std::size_t at) { return (data[at] + 256U * data[at + 1]) % 2048; };
  const auto entry =
      std::filesystem::directory_iterator(fuzz::scratch_folder() / "objects")->path();
  std::filesystem::resize_file(entry, number_at(0));
  std::fstream(entry)
      .seekp(number_at(2))
      .write(reinterpret_cast<const char*>(data) + 4, static_cast<std::streamsize>(size - 4));

  const storage::Object seen =
      storage::CachedObject::last_seen({.path = object.path, .cache_folder = object.cache_folder});
  loaded.assign(std::min<std::uint64_t>(seen.size_bytes, 4096), {});
  const std::span<std::byte> missing = storage::CachedObject(seen).load(0, loaded);
  for (std::size_t i = 0; i < loaded.size(); ++i) {
    const bool is_missing =
        &loaded[i] >= missing.data() && &loaded[i] < missing.data() + missing.size();
    fuzz::require(is_missing || (i < content.size() && loaded[i] == content[i]),
                  "what is loaded was stored");
  }
  return 0;
}
