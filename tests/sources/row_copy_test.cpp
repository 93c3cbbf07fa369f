#include "arrays/row_copy.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include <pinfeed/rng.hpp>

namespace pinfeed::sources {
namespace {

TEST(RowCopy, CopiesJustTheRowAtAnyAlignmentWithEitherKindOfStore) {
  std::string source(20'000, '\0');
  std::ranges::generate(source, [rng = Rng()]() mutable { return static_cast<char>(rng()); });
  for (const Stores stores : {Stores::cached, Stores::streamed}) {
    for (const std::size_t size : {1, 4096, 4097, 4160, 16'411}) {
      for (std::size_t offset = 0; offset < 64; ++offset) {
        std::string expected(source.size(), '-');
        std::string actual = expected;
        expected.replace(offset, size, source, 3, size);
        copy_long_row(&source[3], std::as_writable_bytes(std::span(actual)).subspan(offset, size),
                      stores);
        ASSERT_TRUE(actual == expected) << size << " bytes at " << offset;
      }
    }
  }
}

}  // namespace
}  // namespace pinfeed::sources
