#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <pinfeed/pinfeed.hpp>

#include "support/errors.hpp"
#include "support/files.hpp"

namespace pinfeed::test {

using Texts = std::vector<std::string>;
using Numbers = std::vector<std::int64_t>;

Texts names_in(const FileList& files);
Numbers labels_in(const FileList& files);

std::string gzipped(std::string_view bytes);
/// One ustar member with its padding.
std::string tar_member(std::string_view name, std::string_view bytes, char type = '0');
std::string tar_of(const std::vector<std::pair<std::string, std::string>>& members);
/// A version 1 .npy file with this dictionary.
std::string npy_of(std::string_view dictionary, std::string_view data);

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// All samples in one batch, in order.
Batch whole_batch(AnyDataset dataset, int workers = 0);

template <class T>
std::vector<T> values_in(const Batch& batch, std::string_view field) {
  const std::span<T> values = batch[field].host<T>();
  return {values.begin(), values.end()};
}

/// `bytes` with a few changed, dropped or repeated.
std::string damaged(std::string bytes, Rng& rng);

}  // namespace pinfeed::test
