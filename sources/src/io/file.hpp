#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace pinfeed::sources {

/// Owns a file descriptor, or holds -1.
class Descriptor {
 public:
  explicit Descriptor(int number) noexcept : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const noexcept { return number_; }
  bool is_open() const noexcept { return number_ >= 0; }

 private:
  int number_;
};

/// Bytes that stay valid while `owner` lives.
struct SharedBytes {
  std::shared_ptr<const void> owner;
  std::string_view bytes;
};

/// A regular file, open for reading. Every failure is an Error that names it.
class InputFile {
 public:
  explicit InputFile(std::string path);

  const std::string& path() const noexcept { return path_; }
  int descriptor() const noexcept { return descriptor_.get(); }
  std::uint64_t size() const noexcept { return size_; }
  std::int64_t modified_ns() const noexcept { return modified_ns_; }

  void read_at(std::uint64_t offset, std::span<char> destination) const;
  /// `count` bytes, or as many as there are.
  std::string read_at(std::uint64_t offset, std::size_t count) const;
  /// The mapping holds no descriptor, and outlives this object.
  SharedBytes map() const;

 private:
  std::string path_;
  Descriptor descriptor_;
  std::uint64_t size_ = 0;
  std::int64_t modified_ns_ = 0;
};

/// A file that appears under its name, whole, at commit(), and otherwise not at all.
class AtomicFile {
 public:
  static constexpr std::string_view kUnfinished = ".part";

  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::string path_;
  std::string temporary_;
  Descriptor descriptor_;
};

}  // namespace pinfeed::sources
