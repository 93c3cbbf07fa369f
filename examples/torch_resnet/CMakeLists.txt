# A project of its own, since it needs libtorch. docs/libtorch.md tells how to build it.
cmake_minimum_required(VERSION 3.25)
project(torch_resnet LANGUAGES CXX)

find_package(pinfeed REQUIRED)
find_package(Torch REQUIRED)

add_executable(torch_resnet main.cpp)
target_link_libraries(torch_resnet PRIVATE pinfeed::pinfeed torch)
