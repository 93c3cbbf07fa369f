#include "engine/collate.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "batch/fields.hpp"
#include "batch/visit_dtype.hpp"

namespace pinfeed::detail {
namespace {

DenseField allocate_part(std::string name, DType dtype, Shape shape, HostMemory& memory) {
  const std::size_t size_bytes = array_bytes(dtype, shape);
  auto [data, storage] = memory.allocate(size_bytes);
  return {std::move(name), dtype, std::move(shape), {data, size_bytes}, std::move(storage)};
}

void fill_padding(std::span<std::byte> bytes, DType dtype, double value) {
  const auto fill_with = [bytes](auto number) {
    return [=]<class T>(T) {
      std::fill_n(reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T),
                  static_cast<T>(number));
    };
  };
  visit_dtype<float16, bfloat16, float, std::complex<float>>(dtype,
                                                             fill_with(static_cast<float>(value)));
  visit_dtype<bool, std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t,
              std::int32_t, std::uint64_t, std::int64_t, double, std::complex<double>>(
      dtype, fill_with(value));
}

std::vector<DenseField> list_rows(const RaggedField& ragged, HostMemory& memory) {
  std::vector<DenseField> rows;
  Shape shape = ragged.field.shape;
  for (std::size_t row = 0; row < ragged.rows.size(); ++row) {
    shape[0] = ragged.lengths[row];
    rows.push_back(
        allocate_part(list_row_name(ragged.field.name, row), ragged.field.dtype, shape, memory));
    const std::span<const std::byte> bytes = ragged.rows[row].bytes;
    std::copy(bytes.begin(), bytes.end(), rows.back().bytes.begin());
  }
  return rows;
}

}  // namespace

std::vector<DenseField> collate(const RaggedField& ragged, HostMemory& memory) {
  const Field& field = ragged.field;
  if (field.collate == Collate::list) return list_rows(ragged, memory);
  const bool pads = field.collate == Collate::pad;
  const std::vector<std::int64_t>& lengths = ragged.lengths;

  DenseField extents = allocate_part(extent_field_name(field), DType::int64,
                                     prepend(lengths.size() + (pads ? 0 : 1), {}), memory);
  auto* numbers = reinterpret_cast<std::int64_t*>(extents.bytes.data());
  Shape shape = field.shape;
  if (pads) {
    std::copy(lengths.begin(), lengths.end(), numbers);
    shape[0] = lengths.empty() ? 0 : *std::max_element(lengths.begin(), lengths.end());
    shape = prepend(lengths.size(), shape);
  } else {
    numbers[0] = 0;
    std::partial_sum(lengths.begin(), lengths.end(), numbers + 1);
    shape[0] = numbers[lengths.size()];
  }

  DenseField values = allocate_part(field.name, field.dtype, shape, memory);
  std::byte* next = values.bytes.data();
  for (const ArenaBlock& row : ragged.rows) {
    next = std::copy(row.bytes.begin(), row.bytes.end(), next);
    if (!pads) continue;
    const std::size_t padding_bytes = values.bytes.size() / lengths.size() - row.bytes.size();
    fill_padding({next, padding_bytes}, field.dtype, field.pad_value);
    next += padding_bytes;
  }
  return {std::move(values), std::move(extents)};
}

}  // namespace pinfeed::detail
