#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <pinfeed/dtype.hpp>

namespace pinfeed {

/// The length of each dimension.
using Shape = std::vector<std::int64_t>;

/// As the first entry of a field's shape: each sample chooses its own length.
inline constexpr std::int64_t variable = -1;

/// How the rows of a variable-length field NAME become a batch.
enum class Collate {
  pad,   ///< [rows, longest, ...], with the int64 field NAME_lengths of shape [rows]
  pack,  ///< [total, ...], with the int64 field NAME_offsets of shape [rows + 1]
  list,  ///< a tensor for each row, named NAME[0] and so on: see Batch::list()
};

/// One named value of a sample. A batch holds it with the row as an added first dimension.
struct Field {
  std::string name{};
  DType dtype = DType::float32;
  Shape shape{};
  Collate collate = Collate::pad;
  double pad_value = 0;

  bool is_variable() const noexcept { return !shape.empty() && shape.front() == variable; }
  friend bool operator==(const Field&, const Field&) = default;
};

/// The fields of a sample.
using Schema = std::vector<Field>;

}  // namespace pinfeed
