#include <nanobind/stl/filesystem.h>

#include <algorithm>
#include <fstream>

#include <pinfeed/arrays.hpp>
#include <pinfeed/combine.hpp>
#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/detail/read_scope.hpp>
#include <pinfeed/detail/remote.hpp>
#include <pinfeed/detail/url.hpp>
#include <pinfeed/file_list.hpp>
#include <pinfeed/tar_members.hpp>

#include "bindings.hpp"

namespace pinfeed::python {
namespace {

using Path = std::filesystem::path;
using Names = std::vector<std::string>;

ScanOptions scan_options(const std::optional<Names>& extensions) {
  return extensions ? ScanOptions{*extensions} : ScanOptions{};
}

FileList list_of_paths(const std::vector<Path>& paths, std::vector<std::int64_t> labels,
                       Names classes, const Path& root) {
  return FileList::from_paths({paths.begin(), paths.end()}, std::move(labels), std::move(classes),
                              root);
}

FileList read_list_file(const Path& file, const Path& root, std::string path_column,
                        std::string label_column, Names classes, std::string encoding) {
  return FileList::read_list(file, {.root = root,
                                    .path_column = std::move(path_column),
                                    .label_column = std::move(label_column),
                                    .classes = std::move(classes),
                                    .encoding = std::move(encoding)});
}

std::size_t checked_index(const FileList& files, std::size_t index) {
  if (index < files.size()) return index;
  throw nb::index_error(
      ("there is no file " + std::to_string(index) + " among " + std::to_string(files.size()))
          .c_str());
}

nb::list class_names(const FileList& files) {
  nb::list names;
  // Folder names need not be UTF-8.
  const nb::object decode = nb::module_::import_("os").attr("fsdecode");
  for (const std::string& name : files.classes()) {
    names.append(decode(nb::bytes(name.data(), name.size())));
  }
  return names;
}

void bind_file_list(nb::module_& module) {
  nb::class_<FileList>(module, "FileList", "Paths with optional labels, shared by all workers.")
      .def_static(
          "scan_classes",
          [](const Path& root, const std::optional<Names>& extensions, Names classes) {
            return FileList::scan_classes(
                root, {scan_options(extensions).extensions, std::move(classes)});
          },
          "root"_a, "extensions"_a = nb::none(), nb::kw_only(), "classes"_a = nb::tuple(),
          WithoutGil(),
          "Lists a folder that has one subfolder for each class. `classes` sets their labels' "
          "order.")
      .def_static(
          "scan_flat",
          [](const Path& root, const std::optional<Names>& extensions) {
            return FileList::scan_flat(root, scan_options(extensions));
          },
          "root"_a, "extensions"_a = nb::none(), WithoutGil(),
          "Lists all files below a folder, without labels.")
      .def_static("read_list", &read_list_file, "file"_a, nb::kw_only(), "root"_a = "",
                  "path_column"_a = "", "label_column"_a = "", "classes"_a = nb::tuple(),
                  "encoding"_a = "", WithoutGil(),
                  "Reads a CSV, TSV or text file of paths and optional labels.")
      .def_static("from_paths", &list_of_paths, "paths"_a, "labels"_a = nb::tuple(),
                  "classes"_a = nb::tuple(), "root"_a = ".", WithoutGil(),
                  "Takes your own paths and labels.")
      .def_static("load", &FileList::load, "file"_a, "root"_a = "", WithoutGil(),
                  "Reads a saved index. `root` names the folder if it has moved.")
      .def("save", &FileList::save, "file"_a, WithoutGil(), "Saves the list as an index.")
      .def(
          "_save_for_worker",
          [](const FileList& self, const Path& file) {
            const storage::SecretsKept kept;
            self.save(file);
          },
          WithoutGil())
      // It cannot change.
      .def("__copy__", [](nb::object self) { return self; })
      .def("__deepcopy__", [](nb::object self, nb::handle /*memo*/) { return self; })
      .def("__len__", &FileList::size)
      .def(
          "path",
          [](const FileList& self, std::size_t i) {
            const std::string path = self.path(checked_index(self, i));
            // A pathlib.Path would drop one of a URL's slashes.
            return storage::is_url(path) ? nb::cast(path) : nb::cast(Path(path));
          },
          "index"_a)
      .def(
          "label",
          [](const FileList& self, std::size_t i) { return self.label(checked_index(self, i)); },
          "index"_a)
      .def_prop_ro("classes", &class_names);
}

AnyDataset arrays_by_name(const nb::dict& files, const Names& as_int64) {
  std::vector<ArrayField> fields;
  for (const auto& [name, file] : files) {
    fields.push_back({nb::cast<std::string>(name), nb::cast<Path>(file)});
  }
  for (const std::string& name : as_int64) {
    const auto found = std::find_if(fields.begin(), fields.end(),
                                    [&](const ArrayField& field) { return field.name == name; });
    if (found == fields.end()) {
      throw nb::value_error(("as_int64 names '" + name + "', which is no key of files.").c_str());
    }
    found->as_int64 = true;
  }
  const ReleasedGil released;
  return open_arrays(fields);
}

AnyDataset token_windows(const Path& file, std::size_t window, std::size_t stride, bool targets,
                         const std::optional<std::string>& dtype, std::size_t offset_bytes) {
  TokenOptions options{
      .window = window, .stride = stride, .targets = targets, .offset_bytes = offset_bytes};
  if (dtype) options.dtype = dtype_named(*dtype);
  return open_tokens(file, options);
}

AnyDataset members_of_shards(const std::vector<Path>& patterns, const Names& members,
                             const Path& root) {
  std::vector<MemberField> fields;
  for (const std::string& name : members) fields.push_back({name});
  return tar_members(open_shards(patterns, root), std::move(fields));
}

bool is_saved_shard_index(const Path& file) {
  constexpr std::string_view kStart = "pinfeed tar index ";
  if (const std::string& url = file.native(); storage::is_url(url)) {
    const bool may_be_one = url.find_first_of("{*") == std::string::npos && !url.ends_with('/') &&
                            storage::find_remote(url);
    return may_be_one && storage::InputFile(url).read_at(0, kStart.size()) == kStart;
  }
  std::string start(kStart.size(), '\0');
  std::error_code error;
  if (std::filesystem::is_regular_file(file, error)) {
    std::ifstream(file).read(start.data(), std::ssize(start));
  }
  return start == kStart;
}

[[noreturn]] void refuse_indexing(const AnyDataset& /*self*/, nb::handle /*key*/) {
  throw nb::type_error(
      "a native data set is read only by pinfeed's loaders. If Accelerate has rebuilt the loader "
      "as PyTorch's, use pinfeed.accelerate.prepare(accelerator, loader).");
}

}  // namespace

TarIndex open_shards(const std::vector<std::filesystem::path>& patterns,
                     const std::filesystem::path& root) {
  if (patterns.size() == 1 && is_saved_shard_index(patterns.front())) {
    return TarIndex::load(patterns.front(), root);
  }
  if (!root.empty()) throw nb::value_error("root goes only with a saved index. Leave it out.");
  return TarIndex::scan_all({patterns.begin(), patterns.end()});
}

void bind_datasets(nb::module_& module) {
  // Lets Ctrl-C end a scan that waits for a server.
  storage::set_default_check(attend_to_python);
  nb::class_<AnyDataset>(module, "Dataset", "A data set that is read without Python.")
      .def(nb::init<const AnyDataset&>())
      .def("__getitem__", &refuse_indexing)
      .def("__len__", &AnyDataset::size);
  bind_file_list(module);
  module.def("storable_url", [](const std::string& url) { return storage::storable_url(url); });

  module.def(
      "open_array", [](const Path& file) { return open_array(file); }, "file"_a, WithoutGil(),
      "The rows of a .npy or IDX file, as the field 'data'.");
  module.def("open_arrays", &arrays_by_name, "files"_a, "as_int64"_a = nb::tuple(),
             "Row i of each file, as the fields of sample i.");
  module.def(
      "open_mnist",
      [](const Path& folder, const std::string& split) { return open_mnist(folder, split); },
      "folder"_a, "split"_a = "train", WithoutGil(), "The fields 'image' and 'label' of MNIST.");
  module.def("open_tokens", &token_windows, "file"_a, "window"_a = 1024, nb::kw_only(),
             "stride"_a = 0, "targets"_a = false, "dtype"_a = nb::none(), "offset_bytes"_a = 0,
             WithoutGil(), "Windows of a file of tokens, as the int64 field 'tokens'.");
  module.def("is_saved_shard_index", &is_saved_shard_index, WithoutGil());
  module.def("tar_members", &members_of_shards, WithoutGil());

  module.def("subset", &subset, "dataset"_a, "indices"_a, "The samples at `indices`.");
  module.def("concatenate", &concatenate, "datasets"_a, WithoutGil(),
             "One data set after the other.");
  module.def("random_split", &random_split, "dataset"_a, "fractions"_a, "seed"_a = 0,
             "Deals every sample into one of the parts.");
}

}  // namespace pinfeed::python
