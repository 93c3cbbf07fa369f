# Built by test_libtorch.py against an installed pinfeed, as a user's project would be.
cmake_minimum_required(VERSION 3.25)
project(libtorch_tests LANGUAGES CXX)

find_package(pinfeed REQUIRED)
find_package(Torch REQUIRED)
find_package(GTest REQUIRED)

add_executable(torch_test torch_test.cpp ${DOCS_SOURCE})
# One file, since libtorch's headers are most of the time.
set_target_properties(torch_test PROPERTIES UNITY_BUILD ON)
target_link_libraries(torch_test PRIVATE pinfeed::pinfeed torch GTest::gtest_main)
