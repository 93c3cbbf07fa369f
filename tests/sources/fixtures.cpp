#include "sources/fixtures.hpp"

#include <fmt/core.h>
#include <zlib.h>

namespace pinfeed::test {

Texts names_in(const FileList& files) {
  Texts names;
  for (std::size_t i = 0; i < files.size(); ++i) names.emplace_back(files.name(i));
  return names;
}

Numbers labels_in(const FileList& files) {
  Numbers labels;
  for (std::size_t i = 0; files.has_labels() && i < files.size(); ++i)
    labels.push_back(files.label(i));
  return labels;
}

std::string gzipped(std::string_view bytes) {
  const TempFolder folder;
  const std::filesystem::path path = folder.path() / "packed";
  gzFile file = gzopen(path.c_str(), "wb");
  gzfwrite(bytes.data(), 1, bytes.size(), file);
  gzclose(file);
  return read_file(path);
}

std::string tar_member(std::string_view name, std::string_view bytes, char type) {
  std::string block(512, '\0');
  const auto put = [&](std::size_t at, std::string_view text) {
    text.copy(&block[at], text.size());
  };
  put(0, name);
  put(124, fmt::format("{:011o}", bytes.size()));
  put(148, "        ");
  block[156] = type;
  put(257, "ustar");
  unsigned sum = 0;
  for (const char c : block) sum += static_cast<unsigned char>(c);
  put(148, fmt::format("{:06o}", sum));
  block += bytes;
  block.resize((block.size() + 511) / 512 * 512);
  return block;
}

std::string tar_of(const std::vector<std::pair<std::string, std::string>>& members) {
  std::string archive;
  for (const auto& [name, bytes] : members) archive += tar_member(name, bytes);
  return archive + std::string(1024, '\0');
}

std::string npy_of(std::string_view dictionary, std::string_view data) {
  const std::vector<std::uint16_t> length{static_cast<std::uint16_t>(dictionary.size() + 1)};
  return fmt::format("{}{}{}\n{}", std::string("\x93NUMPY\x01\0", 8), bytes_of(length), dictionary,
                     data);
}

Batch whole_batch(AnyDataset dataset, int workers) {
  const std::size_t size = dataset.size();
  DataLoader loader(std::move(dataset), {.batch_size = size, .num_workers = workers});
  return loader.epoch(0).next().value_or(Batch());
}

std::string damaged(std::string bytes, Rng& rng) {
  for (std::uint64_t edits = 1 + rng.below(3); edits > 0 && !bytes.empty(); --edits) {
    const std::size_t at = rng.below(bytes.size());
    const std::uint64_t kind = rng.below(4);
    if (kind == 0) bytes.erase(at, 1 + rng.below(8));
    if (kind == 1) bytes.insert(at, bytes.substr(rng.below(bytes.size()), 1 + rng.below(8)));
    if (kind >= 2) bytes[at] = static_cast<char>(rng());
  }
  return bytes;
}

}  // namespace pinfeed::test
