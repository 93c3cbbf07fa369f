// Tar shards, plain and gzipped.

#include <vector>

#include <pinfeed/tar_index.hpp>

#include "harness.hpp"

namespace {

/// Makes the checksum of each block that looks like a header right, so that changes get past it.
std::string with_tar_checksums(std::string_view bytes) {
  std::string archive(bytes);
  for (std::size_t at = 0; at + 512 <= archive.size(); at += 512) {
    if (archive.compare(at + 257, 5, "ustar") != 0) continue;
    archive.replace(at + 148, 8, 8, ' ');
    unsigned sum = 0;
    for (const char c : std::string_view(archive).substr(at, 512))
      sum += static_cast<unsigned char>(c);
    for (std::size_t digit = 6; digit-- > 0; sum /= 8)
      archive[at + 148 + digit] = static_cast<char>('0' + sum % 8);
  }
  return archive;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace pinfeed;
  return fuzz::accept_or_refuse(data, size, [](std::string_view bytes) {
    const TarOptions options{.cache_folder = fuzz::scratch_folder() / "cache",
                             .max_unpacked_bytes = 1 << 20};
    std::filesystem::remove_all(options.cache_folder);
    const TarIndex index = TarIndex::scan(fuzz::as_file(with_tar_checksums(bytes)), options);
    try {
      index.save(fuzz::scratch_folder() / "index");
      const TarIndex loaded = TarIndex::load(fuzz::scratch_folder() / "index", {}, options);
      fuzz::require(loaded.fingerprint() == index.fingerprint(), "saving changes nothing");
      for (std::size_t sample = 0; sample < loaded.size(); ++sample) {
        for (const TarMember& member : loaded.members(sample)) {
          std::vector<std::byte> content(member.size_bytes);
          loaded.read(member, content);
        }
      }
    } catch (const Error&) {
      fuzz::require(false, "what was indexed can be saved, loaded and read");
    }
  });
}
