#include "shared_space.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <boost/interprocess/mapped_region.hpp>
#include <cerrno>
#include <chrono>
#include <utility>

#include <pinfeed/detail/host_limits.hpp>
#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>

namespace pinfeed::detail {
namespace {

namespace ipc = boost::interprocess;

constexpr std::uint32_t kShmFile = 0;
constexpr std::uint32_t kMemfdFile = 1;

const char* sizes_to_lower() {
  return spelled({"prefetch_batches or batch_size",
                  "prefetch_batches (a DataLoader's prefetch_factor) or batch_size",
                  "--prefetch-batches or --batch-size"});
}

/// Lets Boost map a file that has no name.
struct MappableFile {
  int descriptor;
  ipc::mapping_handle_t get_mapping_handle() const { return {descriptor, false}; }
};

int open_nameless_shm() {
  const int nameless = open("/dev/shm", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (nameless >= 0) return nameless;
  // Some sandboxes lack O_TMPFILE.
  const std::string name = fmt::format("/pinfeed-{}-{}", getpid(),
                                       std::chrono::steady_clock::now().time_since_epoch().count());
  const int named = shm_open(name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
  if (named >= 0) shm_unlink(name.c_str());
  return named;
}

/// Returns 0, or errno with nothing allocated.
int allocate_pages(int file, std::uint64_t offset, std::size_t size_bytes) {
  // Past this limit the kernel would send SIGXFSZ.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size_bytes > limit.rlim_cur) return EFBIG;
  // A signal undoes the whole call, so a profiler's timer would keep a large one from ending.
  constexpr std::size_t kStepBytes = std::size_t{2} << 20;
  for (std::size_t done = 0; done < size_bytes;) {
    const std::size_t step = std::min(kStepBytes, size_bytes - done);
    const int error =
        posix_fallocate(file, static_cast<off_t>(offset + done), static_cast<off_t>(step));
    if (error == 0) {
      done += step;
    } else if (error != EINTR) {
      fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                static_cast<off_t>(size_bytes));
      return error;
    }
  }
  return 0;
}

/// Makes this thread take new pages from one NUMA node, unless the user has set a policy.
class PreferredNode {
 public:
  explicit PreferredNode(int node) {
    int mode = -1;
    if (node < 0 || node >= 63 || syscall(SYS_get_mempolicy, &mode, nullptr, 0, nullptr, 0) != 0) {
      return;
    }
    const std::uint64_t mask = std::uint64_t{1} << node;
    set_ = mode == MPOL_DEFAULT && syscall(SYS_set_mempolicy, MPOL_PREFERRED, &mask, 64) == 0;
  }
  PreferredNode(const PreferredNode&) = delete;
  PreferredNode& operator=(const PreferredNode&) = delete;
  ~PreferredNode() {
    if (set_) syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0);
  }

 private:
  bool set_ = false;
};

struct SegmentOwner {
  Mapping mapping;
  FileRange extent;
  std::shared_ptr<HeldPages> held;
  std::shared_ptr<void> attachment;

  ~SegmentOwner() {
    attachment.reset();
    if (!held) return;
    if (madvise(mapping.address, extent.size_bytes, MADV_REMOVE) == 0) {
      held->bytes -= extent.size_bytes;
    } else {
      const std::lock_guard lock(held->mutex);
      held->unused[extent.file].add(extent.offset, extent.size_bytes);
    }
  }
};

}  // namespace

std::size_t whole_pages(std::size_t bytes) {
  const std::size_t page = ipc::mapped_region::get_page_size();
  return (std::max<std::size_t>(bytes, 1) + page - 1) / page * page;
}

Mapping map_file(int descriptor, std::uint64_t offset, std::size_t size_bytes) {
  try {
    auto region = std::make_shared<ipc::mapped_region>(
        MappableFile{descriptor}, ipc::read_write, static_cast<ipc::offset_t>(offset), size_bytes);
    return {static_cast<std::byte*>(region->get_address()), region};
  } catch (const ipc::interprocess_exception& error) {
    throw SharedMemoryError(
        fmt::format("cannot map {} of shared memory: {}.\n  Raise ulimit -v, or lower {}.",
                    format_bytes(size_bytes), error.what(), sizes_to_lower()),
        size_bytes, 0);
  }
}

Descriptor make_memory_file(std::size_t size_bytes) {
  Descriptor file([] { return memfd_create("pinfeed-control", MFD_CLOEXEC); });
  const int error = file ? allocate_pages(file.get(), 0, size_bytes) : errno;
  if (error != 0) throw_cannot("create a memfd for the ring", error);
  return file;
}

SharedSpace::SharedSpace(const RingOptions& options)
    : options_(options), current_file_(options.backing == Backing::memfd ? kMemfdFile : kShmFile) {
  if (options.backing != Backing::shm_only) {
    files_[kMemfdFile] = Descriptor([] { return memfd_create("pinfeed-ring", MFD_CLOEXEC); });
    if (!files_[kMemfdFile]) throw_cannot("create a memfd for the ring", errno);
  }
  if (options.backing != Backing::memfd) {
    files_[kShmFile] = Descriptor(open_nameless_shm);
    shm_errno_ = files_[kShmFile] ? 0 : errno;
    if (shm_errno_ == EMFILE) throw_cannot("open a file in /dev/shm", shm_errno_);
  }
}

std::vector<SharedSegment> SharedSpace::reserve(std::span<const std::size_t> sizes_bytes,
                                                std::size_t ring_bytes) {
  std::size_t total_bytes = 0;
  for (const std::size_t size : sizes_bytes) total_bytes += whole_pages(size);
  std::uint64_t offset = find_pages(total_bytes, ring_bytes);
  std::vector<SharedSegment> segments;
  for (const std::size_t size : sizes_bytes) {
    segments.push_back(adopt({current_file_, offset, whole_pages(size), nullptr}));
    offset += whole_pages(size);
  }
  return segments;
}

SharedSegment SharedSpace::reserve_in_memfd(std::size_t size_bytes) {
  const std::uint32_t file = std::exchange(current_file_, kMemfdFile);
  const std::shared_ptr<void> go_back(nullptr, [&](void*) { current_file_ = file; });
  return reserve({&size_bytes, 1}, 0).front();
}

SharedSegment SharedSpace::adopt(FileRange extent) {
  auto owner = make_process_owned<SegmentOwner>();
  owner->mapping = map_file(files_.at(extent.file).get(), extent.offset, extent.size_bytes);
  owner->extent = extent;
  owner->held = held_;
  extent.parent_address = owner->mapping.address;
  SharedSegment segment{extent, owner};
  if (options_.on_map) owner->attachment = options_.on_map(segment.bytes());
  return segment;
}

std::uint64_t SharedSpace::find_pages(std::size_t size_bytes, std::size_t ring_bytes) {
  for (;;) {
    std::unique_lock lock(held_->mutex);
    FreeRanges& unused = held_->unused[current_file_];
    if (const auto offset = unused.take(size_bytes)) return *offset;
    const std::size_t tail_bytes = unused.take_ending_at(end_offset_);
    lock.unlock();

    const std::size_t new_bytes = size_bytes - tail_bytes;
    if (!extend(new_bytes, std::max(ring_bytes, reserved_bytes() + new_bytes))) continue;
    held_->bytes += new_bytes;
    end_offset_ += new_bytes;
    return end_offset_ - size_bytes;
  }
}

bool SharedSpace::extend(std::size_t size_bytes, std::size_t ring_bytes) {
  check_memory_limits(size_bytes, ring_bytes);
  const PreferredNode node(options_.numa_node);
  if (current_file_ == kShmFile) {
    // Asking first spares other users of /dev/shm the moment in which we would have filled it.
    const ShmStatus shm = shm_status();
    int error = shm_errno_;
    if (error == 0 && !shm.unlimited && shm.free_bytes < size_bytes) error = ENOSPC;
    if (error == 0) error = allocate_pages(files_[kShmFile].get(), end_offset_, size_bytes);
    if (error != 0) leave_shm(ring_bytes, error);
    return error == 0;
  }
  if (const int error = allocate_pages(files_[kMemfdFile].get(), end_offset_, size_bytes)) {
    throw SharedMemoryError(
        fmt::format("cannot reserve shared memory ({}): {}.\n  {}ower {}.", errno_text(error),
                    describe_need(ring_bytes), error == EFBIG ? "Raise ulimit -f, or l" : "L",
                    sizes_to_lower()),
        ring_bytes, 0);
  }
  return true;
}

void SharedSpace::check_memory_limits(std::size_t size_bytes, std::size_t ring_bytes) {
  const auto check = [&](const std::optional<MemoryLimit>& limit, const char* name,
                         const char* remedy) {
    if (!limit || size_bytes <= limit->free_bytes) return;
    const std::size_t free_bytes = limit->free_bytes + reserved_bytes();
    const auto describe = [&](const char* verdict, const char* outlook) {
      return fmt::format(
          "{} {}: {} and {} of {} is free, so the OOM killer {} end the run.\n  {}, or lower "
          "{}.",
          name, verdict, describe_need(ring_bytes), format_bytes(free_bytes),
          format_bytes(limit->limit_bytes), outlook, remedy, sizes_to_lower());
    };
    if (reserved_bytes() + size_bytes > limit->limit_bytes) {
      throw SharedMemoryError(describe("is too small", "would"), ring_bytes, free_bytes);
    }
    // What is free is only an estimate. It misses ZFS's cache, and cgroup v1's kernel caches.
    if (!std::exchange(has_warned_of_memory_, true)) {
      log(LogLevel::warning, describe("is nearly used up", "may"));
    }
  };
  check(cgroup_memory_limit(), "the cgroup's memory limit",
        "Raise it (docker run --memory, Kubernetes resources.limits.memory, sbatch --mem)");
  check(machine_memory(), "the machine's memory", "Free some");
}

void SharedSpace::leave_shm(std::size_t ring_bytes, int error_number) {
  ShmStatus shm = shm_status();
  if (shm.problem.empty() && error_number != ENOSPC) {
    shm.problem = "cannot be used (" + errno_text(error_number) + ")";
  }
  // What the ring holds already is part of its need, so it counts as free.
  shm.free_bytes =
      shm.problem.empty() ? std::min(shm.total_bytes, shm.free_bytes + reserved_bytes()) : 0;
  const std::string finding = fmt::format(
      "/dev/shm {}: {} and {} of {} is free.", shm.problem.empty() ? "is too small" : shm.problem,
      describe_need(ring_bytes), format_bytes(shm.free_bytes), format_bytes(shm.total_bytes));
  // The size of a growing ring is known only from the samples so far.
  const std::string advice = shm_size_advice(shm, options_.grows ? 3 * ring_bytes : ring_bytes) +
                             "\n  or lower " + sizes_to_lower() + ", or rerun with num_workers=0.";
  if (options_.backing == Backing::shm_only) {
    throw SharedMemoryError(finding + "\n" + advice + "\n  With " + option("shm", "auto") +
                                " the loader would use a memfd instead.",
                            ring_bytes, shm.free_bytes);
  }
  log(LogLevel::warning,
      finding + " Going on at full speed on a memfd. To make room instead:\n" + advice);
  current_file_ = kMemfdFile;
}

std::string SharedSpace::describe_need(std::size_t ring_bytes) const {
  return fmt::format("this loader needs {}{} ({} batch{} of {})", options_.grows ? "at least " : "",
                     format_bytes(ring_bytes), options_.slots, options_.slots == 1 ? "" : "es",
                     format_bytes(ring_bytes / options_.slots));
}

}  // namespace pinfeed::detail
