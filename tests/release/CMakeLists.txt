if(NOT PINFEED_BUILD_CLI)
  return()
endif()
add_subdirectory(programs)
get_directory_property(programs DIRECTORY programs BUILDSYSTEM_TARGETS)
foreach(program IN LISTS programs)
  pinfeed_configure(${program})
  target_compile_options(${program} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
endforeach()
target_sources(release_allocator PRIVATE simulate_gpu.cpp)
add_custom_target(release_programs DEPENDS ${programs} pinfeed_command)

if(PINFEED_INSTALL)
  set(installable PINFEED_BUILD=${PROJECT_BINARY_DIR})
endif()
pinfeed_pytest_suite(release PINFEED_BIN=$<TARGET_FILE:pinfeed_command> ${installable}
                     CXX=${CMAKE_CXX_COMPILER} PINFEED_WITH_REMOTE=${PINFEED_WITH_REMOTE}
                     PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/remote)
