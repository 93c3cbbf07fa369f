#include <pinfeed/detail/whole_file.hpp>

#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/detail/remote.hpp>
#include <pinfeed/detail/url_messages.hpp>

#include "remote/download.hpp"

namespace pinfeed::storage {

std::string read_whole(const std::string& path, std::uint64_t max_bytes) {
  try {
    if (is_url(path)) return download_unknown({path}, max_bytes, IfUnsized::refuse);
    const InputFile file(path);
    check_file_size(file.size_bytes(), max_bytes);
    return file.read_at(0, file.size_bytes());
  } catch (const SampleError& error) {
    // Its text leaves the file's name to the loader.
    const std::string text =
        fmt::format("cannot read {}: {}", detail::printable(public_path(path)), error.what());
    if (is_url(path)) throw RemoteError(text);
    throw Error(text);
  }
}

}  // namespace pinfeed::storage
