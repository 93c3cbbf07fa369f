# A user's project. It builds inside pinfeed's tree, and by itself against an installed package.
cmake_minimum_required(VERSION 3.25)
if(NOT TARGET pinfeed::pinfeed)
  project(release_programs CXX)
  find_package(pinfeed 0.1 REQUIRED COMPONENTS base allocator workers pipeline vision pinfeed)
endif()

foreach(name base allocator pipeline vision pinfeed)
  add_executable(release_${name} ${name}.cpp)
  target_link_libraries(release_${name} PRIVATE pinfeed::${name})
endforeach()
target_link_libraries(release_base PRIVATE pinfeed::workers)

# The command's library is not installed.
if(TARGET pinfeed::cli)
  add_executable(release_cli cli.cpp)
  target_link_libraries(release_cli PRIVATE pinfeed::cli)
endif()
if(CMAKE_CUDA_COMPILER_LOADED)
  add_executable(release_cccl cuda/cccl.cu)
  target_link_libraries(release_cccl PRIVATE pinfeed::allocator)
endif()
