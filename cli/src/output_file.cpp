#include "output_file.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include <pinfeed/detail/text.hpp>

#include "flags.hpp"

namespace pinfeed::cli {

OutputFile::OutputFile(std::filesystem::path path)
    : path_(std::move(path)), temporary_(fmt::format("{}.{}.part", path_.native(), getpid())) {
  std::error_code ignored;
  if (std::filesystem::exists(path_, ignored) &&
      !std::filesystem::is_regular_file(path_, ignored)) {
    throw Error(fmt::format("cannot write {}: it is not a regular file.", path_.native()));
  }
  stream_.open(temporary_, std::ios::binary);
  require_written();
}

OutputFile::~OutputFile() { std::remove(temporary_.c_str()); }

void OutputFile::write(std::string_view bytes) {
  stream_.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  require_written();
}

void OutputFile::rewind() {
  stream_.seekp(0);
  require_written();
}

void OutputFile::commit() {
  stream_.close();
  require_written();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) stream_.setstate(std::ios::failbit);
  require_written();
}

void OutputFile::require_written() const {
  if (!stream_) {
    throw Error(fmt::format("cannot write {}: {}.", path_.native(), detail::errno_text(errno)));
  }
}

void refuse_to_overwrite(const std::filesystem::path& input, const std::filesystem::path& output) {
  if (std::error_code ignored; std::filesystem::equivalent(input, output, ignored)) {
    throw UsageError(fmt::format("the output would replace the input {}", input.native()));
  }
}

}  // namespace pinfeed::cli
