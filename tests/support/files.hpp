#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace pinfeed::test {

/// An empty folder that is removed with its contents.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::filesystem::path& path() const { return path_; }
  /// Creates the file and the folders above it.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

/// A folder of real files under $PINFEED_TEST_DATA (default ../shared/data), if it is there.
/// A test that gets nothing skips itself.
std::optional<std::filesystem::path> real_data(std::string_view name);

}  // namespace pinfeed::test
