// Saved file lists and tar indexes, without their checksum, which is added here.

#include <zlib.h>

#include <vector>

#include <pinfeed/file_list.hpp>
#include <pinfeed/tar_index.hpp>

#include "harness.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace pinfeed;
  // The shard that the seeds name.
  [[maybe_unused]] static const auto shard = fuzz::as_file(std::string(4096, '\0'), "s.tar");
  const auto checksum = static_cast<std::uint32_t>(crc32_z(0, data, size));
  return fuzz::accept_or_refuse(data, size, [&](std::string_view bytes) {
    const std::filesystem::path file = fuzz::as_file(
        std::string(bytes).append(reinterpret_cast<const char*>(&checksum), sizeof checksum));
    if (bytes.starts_with("pinfeed file")) {
      const FileList list = FileList::load(file, fuzz::scratch_folder());
      for (std::size_t i = 0; i < list.size(); ++i) {
        fuzz::require(list.path(i).ends_with(list.name(i)), "a path ends in its name");
        if (list.has_labels()) list.label(i);
      }
      return;
    }
    const TarIndex index =
        TarIndex::load(file, fuzz::scratch_folder(), {.cache_folder = fuzz::scratch_folder()});
    for (std::size_t sample = 0; sample < index.size(); ++sample) {
      fuzz::require(index.describe(sample).ends_with(index.key(sample)), "a sample has its key");
      for (const TarMember& member : index.members(sample)) index.will_need(member);
    }
    std::vector<std::byte> content(index.at(0, "x").size_bytes);
    index.read(index.at(0, "x"), content);
  });
}
