#pragma once

#include <pinfeed/dtype.hpp>

namespace pinfeed::detail {

/// Calls visit(T()) with the one of `Types` that is `dtype`, if there is one.
template <class... Types, class Visit>
void visit_dtype(DType dtype, const Visit& visit) {
  ((dtype == dtype_of<Types> ? visit(Types()) : void()), ...);
}

}  // namespace pinfeed::detail
