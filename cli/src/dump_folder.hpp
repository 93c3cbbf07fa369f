#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <pinfeed/batch.hpp>
#include <pinfeed/schema.hpp>

#include "npy_writer.hpp"

namespace pinfeed::cli {

/// The name of a field's file in a dump.
std::string dump_file_name(const std::string& field);

/// Joins batches into one file a field. The offsets of a packed field count from its file's start,
/// and the rows of a list are flattened.
class DumpFolder {
 public:
  DumpFolder(std::filesystem::path folder, const Schema& schema);

  void append(const Batch& batch);

  /// Puts the files in the place of all those of the dump before, except `inputs`, and commits
  /// `state` with them unless it is null. Returns the names of the other arrays in the folder.
  std::vector<std::string> commit(const std::vector<std::filesystem::path>& inputs,
                                  storage::AtomicFile* state);

 private:
  std::filesystem::path folder_;
  /// By file name.
  std::map<std::string, NpyWriter> writers_;
  std::map<std::string, std::int64_t> packed_totals_;
  Schema schema_;
  std::vector<std::byte> buffer_;
};

}  // namespace pinfeed::cli
