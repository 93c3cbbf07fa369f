cmake_minimum_required(VERSION 3.25)
project(pinfeed VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "An input pipeline that keeps a GPU fed")

set(PINFEED_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
set(PINFEED_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")
include(CMakeDependentOption)
option(PINFEED_BUILD_PIPELINE "Build the loader. Without it, only the allocator is built" ON)
cmake_dependent_option(PINFEED_BUILD_VISION "Build the image data sets" ON
                       PINFEED_BUILD_PIPELINE OFF)
cmake_dependent_option(PINFEED_BUILD_CLI "Build the pinfeed command" ${PROJECT_IS_TOP_LEVEL}
                       PINFEED_BUILD_VISION OFF)
cmake_dependent_option(PINFEED_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL}
                       PINFEED_BUILD_VISION OFF)
cmake_dependent_option(PINFEED_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL}
                       PINFEED_BUILD_VISION OFF)
cmake_dependent_option(PINFEED_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL}
                       PINFEED_BUILD_VISION OFF)
cmake_dependent_option(PINFEED_INSTALL "Install the C++ package" ${PROJECT_IS_TOP_LEVEL}
                       "NOT SKBUILD" OFF)
option(PINFEED_BUILD_FUZZERS "Build the libFuzzer programs, with clang" OFF)
option(PINFEED_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
include(cmake/cuda.cmake)
include(cmake/targets.cmake)

find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

add_subdirectory(base)
add_subdirectory(allocator)
if(PINFEED_BUILD_PIPELINE)
  add_subdirectory(workers)
  add_subdirectory(pipeline)
endif()
if(PINFEED_BUILD_VISION)
  add_subdirectory(vision)
  add_library(pinfeed_all INTERFACE)
  add_library(pinfeed::pinfeed ALIAS pinfeed_all)
  set_target_properties(pinfeed_all PROPERTIES EXPORT_NAME pinfeed)
  target_link_libraries(pinfeed_all INTERFACE pinfeed::pipeline pinfeed::vision)
endif()

if(PINFEED_BUILD_CLI)
  add_subdirectory(cli)
endif()
if(PINFEED_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(PINFEED_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(PINFEED_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(PINFEED_INSTALL)
  include(cmake/install.cmake)
endif()
