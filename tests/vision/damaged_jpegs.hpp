#pragma once

#include "reference.hpp"

namespace pinfeed::vision::test {

/// Each of `sound`, and then: cut short, the same with an end marker, with a marker in its scan,
/// and `flips` times with one bit flipped.
inline Paths damaged_jpegs(const Paths& sound, const TempFolder& folder, int flips) {
  Paths files;
  const auto add = [&](const std::string& bytes) {
    files.push_back(folder.write(std::to_string(files.size()) + ".jpg", bytes));
  };
  Rng rng(5);
  for (const std::string& file : sound) {
    const std::string bytes = read_file(file);
    const std::size_t late = bytes.size() * 4 / 5;
    add(bytes);
    for (const std::size_t length : {late, bytes.size() / 4, bytes.size() - 2, bytes.size() - 1}) {
      add(bytes.substr(0, length));
      add(bytes.substr(0, length) + "\xff\xd9");
    }
    for (const char* marker : {"\xff\x02", "\xff\xd3", "\xff\xd8", "\xff\xc4", "\xff\xfe"}) {
      add(std::string(bytes).replace(late, 2, marker));
    }
    for (int i = 0; i < flips; ++i) {
      std::string flipped = bytes;
      const std::size_t range =
          i % 2 == 0 ? std::min<std::size_t>(700, bytes.size()) : bytes.size();
      char& byte = flipped[rng.below(range)];
      byte = static_cast<char>(byte ^ 1 << rng.below(8));
      add(flipped);
    }
  }
  return files;
}

/// Small enough that most crops end above the damage.
inline Transform small_crop() {
  return {{RandomResizedCrop{.size = 24, .scale = {0.02, 0.3}}}, DType::uint8};
}

}  // namespace pinfeed::vision::test
