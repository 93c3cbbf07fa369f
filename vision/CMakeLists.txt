find_package(GIF 5.1 REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TBB REQUIRED)
pinfeed_require(TIFF 4.5 libtiff-dev)
find_package(ZLIB REQUIRED)
pinfeed_require(hwy 1.0 libhwy-dev)
# Distributions ship no CMake package for libwebp, and Debian 12 none for libdeflate.
find_path(DEFLATE_INCLUDE_DIR libdeflate.h REQUIRED)
find_library(DEFLATE_LIBRARY deflate REQUIRED)
find_path(WEBP_INCLUDE_DIR webp/demux.h REQUIRED)
find_library(WEBP_LIBRARY webp REQUIRED)
find_library(WEBP_DEMUX_LIBRARY webpdemux REQUIRED)

pinfeed_library(images)
pinfeed_use_cuda(pinfeed_images)
# A step's rules are found by their folder.
file(GLOB steps RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/src CONFIGURE_DEPENDS src/steps/*.hpp)
list(TRANSFORM steps REPLACE ".+" "#include \"\\0\"\n")
list(JOIN steps "" includes)
file(CONFIGURE OUTPUT generated/all_steps.hpp CONTENT "${includes}")
target_include_directories(pinfeed_images PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_include_directories(pinfeed_images SYSTEM PRIVATE ${DEFLATE_INCLUDE_DIR} ${WEBP_INCLUDE_DIR})
target_link_libraries(pinfeed_images
  PUBLIC pinfeed::sources
  PRIVATE GIF::GIF JPEG::JPEG PNG::PNG TBB::tbb TIFF::TIFF ZLIB::ZLIB hwy::hwy
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ${WEBP_DEMUX_LIBRARY} ${WEBP_LIBRARY}
          ${DEFLATE_LIBRARY} ${CMAKE_DL_LIBS})
pinfeed_check_jpeg(pinfeed_images)

# Optional, and only a header, so those who link pinfeed do not need it.
option(PINFEED_STB "Read TGA and PSD, if stb_image is installed" ON)
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)
if(PINFEED_STB AND STB_INCLUDE_DIR)
  target_include_directories(pinfeed_images SYSTEM PRIVATE ${STB_INCLUDE_DIR})
  set_source_files_properties(src/decode/other/stb.cpp PROPERTIES
    COMPILE_DEFINITIONS PINFEED_WITH_STB SKIP_UNITY_BUILD_INCLUSION ON)
else()
  message(STATUS "pinfeed: building without stb_image (libstb-dev), so TGA and PSD are refused")
endif()

# Only tests link the host build of the kernels.
set_source_files_properties(src/render/gpu/run_on_host.cpp src/table/host_kernels.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Highway includes these files once for each instruction set.
set_source_files_properties(src/render/cpu/pixel_loops.cpp src/render/cpu/vector_operations.cpp
  src/decode/jpeg/scan_marker.cpp src/decode/png/row_loops.cpp src/datasets/mixing/mix_on_cpu.cpp
  src/datasets/annotations/mask_gather.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
