#include "dump_folder.hpp"

#include <fcntl.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cerrno>
#include <deque>

#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/uninterrupted.hpp>

#include "data_format.hpp"

namespace pinfeed::cli {
namespace {

constexpr const char* kIndexFile = "index.npy";

/// An extended attribute with the name under which a dump wrote the file, so that one which the
/// user has renamed or copied is kept. A list in the folder would trip scripts that load every
/// file.
constexpr const char* kDumpMark = "user.pinfeed.dump";

bool is_from_a_dump(const std::filesystem::path& file) {
  const std::string name = file.filename();
  std::string mark(name.size(), '\0');
  // numpy.save() over a dump's file keeps the attribute.
  return lgetxattr(file.c_str(), kDumpMark, mark.data(), mark.size()) == std::ssize(name) &&
         mark == name && NpyWriter::has_written(file);
}

void append_offsets(const Tensor& tensor, std::int64_t& total, NpyWriter& writer) {
  std::vector<std::int64_t> offsets(tensor.element_count());
  tensor.copy_to_host(std::as_writable_bytes(std::span(offsets)));
  for (std::int64_t& offset : offsets) offset += total;
  total = offsets.back();
  writer.append(std::as_bytes(std::span(offsets).subspan(1)), offsets.size() - 1);
}

}  // namespace

// A field's name may come from a tar file.
std::string dump_file_name(const std::string& field) {
  std::string name = detail::printable(field);
  std::ranges::replace(name, '/', '_');
  return name + ".npy";
}

DumpFolder::DumpFolder(std::filesystem::path folder, const Schema& schema)
    : folder_(std::move(folder)), schema_(schema) {
  if (std::error_code error; !std::filesystem::create_directories(folder_, error) && error) {
    detail::fail("cannot make the folder {}: {}.", folder_, error.message());
  }
  storage::remove_abandoned_parts(folder_, ".npy");
  for (const Field& field : schema) {
    const bool is_list = field.collate == Collate::list;
    if (field.is_variable() && !is_list) packed_totals_[field.name + "_offsets"] = 0;
    const std::string name = dump_file_name(field.name);
    const Shape row(field.shape.begin() + (field.is_variable() ? 1 : 0), field.shape.end());
    const auto [entry, is_new] =
        writers_.try_emplace(name, folder_ / name, field.dtype, is_list ? Shape() : row);
    if (!is_new) detail::fail("two fields would both be written to {}.\n  Rename one.", name);
    // Where the file system has no attributes, a later dump only names the files that it leaves.
    fsetxattr(entry->second.file().descriptor(), kDumpMark, name.data(), name.size(), 0);
  }
  for (const auto& [name, zero] : packed_totals_) {
    writers_.at(dump_file_name(name)).append(std::as_bytes(std::span(&zero, 1)), 1);
  }
}

void DumpFolder::append(const Batch& batch) {
  for (const Field& field : schema_) {
    NpyWriter& writer = writers_.at(dump_file_name(field.name));
    if (const auto total = packed_totals_.find(field.name); total != packed_totals_.end()) {
      append_offsets(batch[field.name], total->second, writer);
      continue;
    }
    const bool is_list = field.collate == Collate::list;
    for (const Tensor& tensor : is_list ? batch.list(field.name) : std::vector{batch[field.name]}) {
      buffer_.resize(std::max(buffer_.size(), tensor.size_bytes()));
      const std::span<std::byte> bytes = std::span(buffer_).first(tensor.size_bytes());
      tensor.copy_to_host(bytes);
      writer.append(bytes, is_list ? tensor.element_count()
                                   : static_cast<std::size_t>(tensor.shape().front()));
    }
  }
}

// No system call replaces several files. So all that can fail comes first, and signals wait. Even
// SIGKILL cannot mix two dumps, since the old files go before the new ones come, and it leaves no
// index.npy beside an incomplete set.
std::vector<std::string> DumpFolder::commit(const std::vector<std::filesystem::path>& inputs,
                                            storage::AtomicFile* state) {
  std::vector<std::filesystem::path> old_files{folder_ / kIndexFile};
  std::vector<std::string> others;
  for (const std::filesystem::path file : FolderContents(folder_).arrays) {
    const auto is_it = [&](const std::filesystem::path& input) {
      std::error_code ignored;
      return std::filesystem::equivalent(input, file, ignored);
    };
    if (writers_.contains(file.filename()) ||
        (is_from_a_dump(file) && std::ranges::none_of(inputs, is_it))) {
      old_files.push_back(file);
    } else {
      others.push_back(file.filename());
    }
  }
  // Freeing a large file takes seconds. These put that off until the new ones are in place.
  std::deque<storage::FileDescriptor> held;
  for (const auto& file : old_files) held.emplace_back(open(file.c_str(), O_PATH | O_CLOEXEC));

  for (auto& [name, writer] : writers_) writer.finish();
  for (auto& [name, writer] : writers_) writer.file().close();
  if (state != nullptr) state->close();

  const storage::Uninterrupted moment;
  for (const auto& file : old_files) {
    if (unlink(file.c_str()) != 0 && errno != ENOENT) {
      detail::fail("cannot remove {}, of an earlier dump: {}.", file, detail::errno_text(errno));
    }
  }
  for (auto& [name, writer] : writers_) {
    if (name != kIndexFile) writer.file().commit();
  }
  writers_.at(kIndexFile).file().commit();
  if (state != nullptr) state->commit();
  return others;
}

}  // namespace pinfeed::cli
