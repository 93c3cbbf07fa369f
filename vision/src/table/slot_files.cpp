#include <pinfeed/detail/slot_files.hpp>

#include <algorithm>

#include <pinfeed/detail/input_file.hpp>

#include "decode/codec.hpp"
#include "program/packing.hpp"

namespace pinfeed::vision::detail {

std::shared_ptr<MovableFile> SlotFiles::read(const std::string& path,
                                             pinfeed::detail::OpaqueAnswer& answer) {
  const auto input = storage::InputFile::of_sample(path);
  const std::size_t size_bytes = input.size_bytes();
  check_file_bytes(size_bytes, {});
  if (room_.empty() && wanted_bytes_ > 0) room_ = answer.add_files(wanted_bytes_);
  auto file = std::make_shared<MovableFile>();
  const bool fits = filled_bytes_ + aligned_to_16(size_bytes) <= room_.size();
  if (!fits) file->own.resize(size_bytes);
  const std::span<std::byte> bytes = fits ? room_.subspan(filled_bytes_, size_bytes) : file->own;
  input.read_at(0, bytes);
  if (fits) filled_bytes_ += aligned_to_16(size_bytes);
  file->bytes = bytes;
  read_bytes_ += size_bytes;
  files_.push_back(file);
  return file;
}

void SlotFiles::end_batch() {
  for (const std::weak_ptr<MovableFile>& entry : files_) {
    const std::shared_ptr<MovableFile> file = entry.lock();
    if (!file) continue;
    read_bytes_ -= file->bytes.size();
    if (file->own.empty()) file->own.assign(file->bytes.begin(), file->bytes.end());
    file->bytes = file->own;
  }
  // Batches differ in size, and a table that outgrows the room copies all its files.
  const std::size_t useful_bytes = std::min(read_bytes_, table_file_bytes_);
  wanted_bytes_ = std::max(useful_bytes + useful_bytes / 8, wanted_bytes_ - wanted_bytes_ / 16);
  if (useful_bytes == 0) wanted_bytes_ = 0;
  files_.clear();
  room_ = {};
  read_bytes_ = filled_bytes_ = table_file_bytes_ = 0;
}

}  // namespace pinfeed::vision::detail
