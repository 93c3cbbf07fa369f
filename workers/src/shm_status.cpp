#include <fmt/core.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include <pinfeed/detail/host_limits.hpp>
#include <pinfeed/detail/text.hpp>

namespace pinfeed::detail {

ShmStatus shm_status() {
  ShmStatus shm;
  struct statvfs facts {};
  if (statvfs("/dev/shm", &facts) != 0) {
    shm.problem = errno == ENOENT ? "is missing" : "cannot be read (" + errno_text(errno) + ")";
    return shm;
  }
  shm.unlimited = facts.f_blocks == 0;
  shm.total_bytes = facts.f_blocks * facts.f_frsize;
  shm.free_bytes = facts.f_bavail * facts.f_frsize;
  if ((facts.f_flag & ST_RDONLY) != 0) {
    shm.problem = "is read-only";
  } else if (access("/dev/shm", W_OK) != 0) {
    shm.problem = "is not writable by this user";
  }
  return shm;
}

std::string advised_shm_size(const ShmStatus& shm, std::size_t needed_bytes) {
  const std::size_t used_bytes = shm.problem.empty() ? shm.total_bytes - shm.free_bytes : 0;
  const std::size_t bytes = used_bytes + needed_bytes * static_cast<std::size_t>(ranks_on_node());
  // A tenth more for NCCL and the like, which use it too.
  const std::size_t mebibytes = std::max<std::size_t>(64, ((bytes + bytes / 10) >> 20) + 1);
  if (mebibytes <= 512) return fmt::format("{}m", std::bit_ceil(mebibytes));
  return fmt::format("{}g", (mebibytes + 1023) / 1024);
}

std::string shm_size_advice(const ShmStatus& shm, std::size_t needed_bytes) {
  const std::string size = advised_shm_size(shm, needed_bytes);
  return fmt::format(
      "  docker run --shm-size={0} ...\n"
      "  Compose: shm_size: {0}\n"
      "  Kubernetes: at /dev/shm, an emptyDir with medium: Memory and sizeLimit: {1}{2}",
      size, size.substr(0, size.size() - 1), size.back() == 'm' ? "Mi" : "Gi");
}

}  // namespace pinfeed::detail
