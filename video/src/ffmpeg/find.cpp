#include <dlfcn.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <filesystem>

#include <pinfeed/detail/ffmpeg_search.hpp>
#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/option_names.hpp>

#include "ffmpeg/ffmpeg.hpp"
// From CMake: ffmpeg_builds(), with the newest first.
#include "ffmpeg_builds.hpp"

namespace pinfeed::video::detail {
namespace {

std::vector<std::filesystem::path>& preferred_folders() {
  static std::vector<std::filesystem::path> folders;
  return folders;
}

/// An empty `folder` leaves the search to the system. Wheels put a hash into the name, and the
/// minor version after it.
void* open_library(const std::filesystem::path& folder, const std::string& stem, int major) {
  const std::string ending = fmt::format(".so.{}", major);
  std::filesystem::path file = folder / (stem + ending);
  std::error_code no_folder;
  for (const auto& entry : std::filesystem::directory_iterator(folder, no_folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(stem + "-") && (name + ".").find(ending + ".") != std::string::npos)
      file = entry.path();
  }
  return dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
}

/// Its versions differ on odd heights and on 10 bits, so PyAV's serves even where another FFmpeg
/// has to decode.
void* open_preferred_swscale() {
  constexpr int kOldestMajor = 6;
  constexpr int kNewestMajor = 20;
  for (const std::filesystem::path& folder : preferred_folders()) {
    for (int major = kOldestMajor; major <= kNewestMajor; ++major) {
      if (void* swscale = open_library(folder, "libswscale", major)) return swscale;
    }
  }
  return nullptr;
}

std::unique_ptr<Ffmpeg> load_from(const std::filesystem::path& folder) {
  for (const FfmpegBuild& build : ffmpeg_builds()) {
    void* avformat = open_library(folder, "libavformat", build.avformat_major);
    if (avformat == nullptr) continue;
    void* swscale = open_preferred_swscale();
    if (auto bound = swscale != nullptr ? build.bind(avformat, swscale) : nullptr) return bound;
    swscale = open_library(folder, "libswscale", build.swscale_major);
    if (auto bound = swscale != nullptr ? build.bind(avformat, swscale) : nullptr) return bound;
  }
  return nullptr;
}

std::unique_ptr<Ffmpeg> load() {
  // FFmpeg 5 has libavformat 59.
  constexpr int kLibraryLead = 54;
  std::vector<int> versions;
  for (const FfmpegBuild& build : ffmpeg_builds())
    versions.push_back(build.avformat_major - kLibraryLead);
  if (versions.empty()) {
    throw Error(
        "this pinfeed was built without FFmpeg, so it reads no video.\n  Install libavformat-dev "
        "and libswscale-dev, and build it again.");
  }
  const std::string wanted = fmt::format("FFmpeg {}", fmt::join(versions, " or "));

  const char* named = std::getenv("PINFEED_FFMPEG");  // NOLINT(concurrency-mt-unsafe)
  if (named != nullptr && *named != '\0') {
    if (auto found = load_from(named)) return found;
    pinfeed::detail::fail(
        "PINFEED_FFMPEG is {}, but no libavformat and libswscale of {} load from that folder.",
        named, wanted);
  }
  for (const std::filesystem::path& folder : preferred_folders()) {
    if (auto found = load_from(folder)) return found;
  }
  if (auto found = load_from({})) return found;
  if (auto found = load_from(kFfmpegFolderOfBuild)) return found;
  pinfeed::detail::fail(
      "video needs the libraries of {}, and none were found.\n  {}, or set PINFEED_FFMPEG to their "
      "folder.",
      wanted,
      pinfeed::detail::spelled({"Install the system's package ffmpeg",
                                "Run pip install av, or install the system's package ffmpeg"}));
}

}  // namespace

void prefer_ffmpeg_in(const std::filesystem::path& folder) {
  preferred_folders().push_back(folder);
}

const Ffmpeg& ffmpeg() {
  // Never destroyed, since threads keep their decoders until they end.
  static const Ffmpeg* const loaded = load().release();
  return *loaded;
}

}  // namespace pinfeed::video::detail
