find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED HINTS ${nanobind_folder})
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

if(SKBUILD_SABI_COMPONENT)
  set(stable_abi STABLE_ABI)
endif()
pinfeed_sources(sources src)
nanobind_add_module(pinfeed_python ${stable_abi} NB_SUPPRESS_WARNINGS ${sources})
pinfeed_configure(pinfeed_python)
target_include_directories(pinfeed_python PRIVATE src)
target_include_directories(pinfeed_python SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_compile_definitions(pinfeed_python PRIVATE PINFEED_VERSION="${PROJECT_VERSION}")
if(PINFEED_BUILD_TESTS)
  target_sources(pinfeed_python PRIVATE ${PROJECT_SOURCE_DIR}/tests/python/hooks/hooks.cpp)
  target_compile_definitions(pinfeed_python PRIVATE PINFEED_TEST_HOOKS)
endif()
target_link_libraries(pinfeed_python PRIVATE pinfeed::pinfeed fmt::fmt)
# Our static CUDA runtime and our copies of std's templates must not answer PyTorch's calls, nor
# PyTorch's ours.
set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: PyInit__core; local: *; };\n")
target_link_options(pinfeed_python PRIVATE LINKER:--version-script=${exports})
# Importing PyTorch from PyPI loads the system's libstdc++, which may be older than conda's.
cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH compiler_folder)
if(IS_DIRECTORY "${compiler_folder}/../conda-meta")
  target_link_options(pinfeed_python PRIVATE -static-libstdc++)
endif()

# The package can be imported from this build folder, without being installed.
set(package ${CMAKE_CURRENT_BINARY_DIR}/pinfeed)
set_target_properties(pinfeed_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/pinfeed
     pinfeed/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/pinfeed/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
# Lightning finds our callback through an entry point, which needs a package's metadata.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/pinfeed-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: pinfeed\nVersion: ${PROJECT_VERSION}\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/pyproject.toml)
file(STRINGS ${PROJECT_SOURCE_DIR}/pyproject.toml points REGEX "callbacks_factory|integrations.lightning")
list(JOIN points "\n" points)
string(REGEX REPLACE "project.entry-points.|\"" "" points "${points}")
file(WRITE ${metadata}/entry_points.txt "${points}\n")

if(SKBUILD)
  install(TARGETS pinfeed_python LIBRARY DESTINATION pinfeed COMPONENT python)
  install(TARGETS pinfeed_command RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
