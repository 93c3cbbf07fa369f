find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

# <pinfeed/torch.hpp> is tested from tests/python, which has libtorch.
pinfeed_test_suite(interop LIBRARIES pinfeed::pinfeed)
target_include_directories(interop_test SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
