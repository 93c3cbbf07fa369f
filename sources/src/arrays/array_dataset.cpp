#include <pinfeed/arrays.hpp>

#include <algorithm>

#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/remote.hpp>
#include "arrays/array.hpp"
#include "arrays/unwritten.hpp"
#include "index/names.hpp"
#include "messages.hpp"

namespace pinfeed {
namespace {

class ArrayRows {
 public:
  ArrayRows(const std::vector<ArrayField>& fields, const ArrayOptions& options) {
    if (fields.empty()) sources::fail("the list of arrays is empty.");
    for (const ArrayField& field : fields) {
      columns_.push_back({field, sources::Array::open(storage::InputFile(field.file), options)});
      const sources::Array& array = columns_.back().array;
      sources::warn_of_unwritten_rows(array);
      if (array.rows() != size()) {
        sources::fail("{} has {} rows, but {} has {}.\n  Each array needs a row for each sample.",
                      fields.front().file, size(), field.file, array.rows());
      }
      if (field.as_int64 && !sources::is_integer(array.dtype())) {
        sources::fail("{} holds {}, and as_int64 is for integers.", field.file,
                      name_of(array.dtype()));
      }
    }
  }

  std::size_t size() const { return columns_.front().array.rows(); }

  void prepare(const LoaderInfo& loader) {
    for (Column& column : columns_) column.array.prepare(loader, 1);
  }

  Schema schema() const {
    Schema schema;
    for (const auto& [field, array] : columns_) {
      schema.push_back({field.name, field.as_int64 ? DType::int64 : array.dtype(),
                        Shape(array.shape().begin() + 1, array.shape().end())});
    }
    return schema;
  }

  void get(std::size_t index, Sample& out) const { get_batch({&index, 1}, {&out, 1}); }

  void get_batch(std::span<const std::size_t> indices, std::span<Sample> out) const {
    // Shuffled small rows cost a cache miss each, and this many can be under way at once.
    constexpr std::size_t kRowsAhead = 12;
    if (indices.empty()) return;
    sources::check_index(std::ranges::max(indices), size());
    out.front().begin(Phase::read);
    for (const auto& [field, array] : columns_) {
      for (std::size_t i = 0; i < std::min(kRowsAhead, indices.size()); ++i)
        array.prefetch(indices[i]);
      for (std::size_t i = 0; i < indices.size(); ++i) {
        if (i + kRowsAhead < indices.size()) array.prefetch(indices[i + kRowsAhead]);
        array.write_rows(indices[i], 1, field.as_int64, out[i], field.name);
      }
    }
  }

  void will_need(std::size_t index) const {
    for (const Column& column : columns_) column.array.will_need(index, 1);
  }

  void locate(std::size_t index, ByteRanges& ranges) const {
    for (const Column& column : columns_) column.array.locate(index, 1, ranges);
  }

  bool is_remote() const {
    return std::ranges::any_of(columns_, [](const Column& one) { return one.array.is_remote(); });
  }

  std::string describe(std::size_t index) const {
    return fmt::format("{}, row {}", columns_.front().array.file(), index);
  }

  std::uint64_t content_fingerprint(std::size_t reads) const {
    detail::Fingerprint hash;
    for (const Column& column : columns_) hash.add(column.array.content_fingerprint(reads));
    return hash.value();
  }

  std::uint64_t fingerprint() const {
    detail::Fingerprint hash;
    for (const Column& column : columns_) hash.add(column.array.fingerprint());
    return hash.value();
  }

 private:
  struct Column {
    ArrayField field;
    sources::Array array;
  };
  std::vector<Column> columns_;
};

std::vector<std::string> file_names_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  if (storage::is_url(folder.native())) {
    for (const auto& entry : storage::list_remote_folder(folder)) names.push_back(entry.name);
    return names;
  }
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (std::error_code ignored; entry.is_regular_file(ignored)) {
      names.push_back(entry.path().filename());
    }
  }
  if (error) sources::fail("cannot read the folder {}: {}.", folder, error.message());
  return names;
}

/// Finds train-images-idx3-ubyte, train-images.idx3-ubyte and either with .gz.
std::filesystem::path find_mnist_file(const std::filesystem::path& folder,
                                      const std::string& start) {
  std::vector<std::string> names = file_names_in(folder);
  std::erase_if(names, sources::is_ignored_name);
  // A plain file comes before its gzipped twin.
  std::ranges::sort(names);
  for (const std::string& name : names) {
    if (name.starts_with(start) && (name.ends_with("ubyte") || name.ends_with("ubyte.gz"))) {
      return folder / name;
    }
  }
  sources::fail("there is no {}*ubyte or {}*ubyte.gz in {}.\n  Found: {}.", start, start, folder,
                names.empty() ? "no files" : sources::listed(names));
}

}  // namespace

AnyDataset open_array(const std::filesystem::path& file, const ArrayOptions& options) {
  return open_arrays({{"data", file}}, options);
}

AnyDataset open_arrays(const std::vector<ArrayField>& fields, const ArrayOptions& options) {
  return ArrayRows(fields, options);
}

AnyDataset open_mnist(const std::filesystem::path& folder, const std::string& split,
                      const ArrayOptions& options) {
  storage::refuse_other_scheme(folder.native());
  return open_arrays({{"image", find_mnist_file(folder, split + "-images")},
                      {"label", find_mnist_file(folder, split + "-labels"), true}},
                     options);
}

}  // namespace pinfeed
