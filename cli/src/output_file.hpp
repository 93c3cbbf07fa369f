#pragma once

#include <filesystem>
#include <fstream>
#include <string_view>

namespace pinfeed::cli {

/// A file that takes the place of an older one at commit(), and otherwise leaves no trace.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  void rewind();
  void commit();

 private:
  void require_written() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  std::ofstream stream_;
};

/// Throws UsageError if `output` is the same file as `input`.
void refuse_to_overwrite(const std::filesystem::path& input, const std::filesystem::path& output);

}  // namespace pinfeed::cli
