find_package(GIF 5.1 REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TBB REQUIRED)
find_package(TIFF 4.5 REQUIRED)
find_package(hwy 1.0 REQUIRED)
# Distributions ship no CMake package for libwebp.
find_path(WEBP_INCLUDE_DIR webp/demux.h REQUIRED)
find_library(WEBP_LIBRARY webp REQUIRED)
find_library(WEBP_DEMUX_LIBRARY webpdemux REQUIRED)

pinfeed_library(images)
pinfeed_use_cuda(pinfeed_images)
target_include_directories(pinfeed_images SYSTEM PRIVATE ${WEBP_INCLUDE_DIR})
target_link_libraries(pinfeed_images
  PUBLIC pinfeed::sources
  PRIVATE GIF::GIF JPEG::JPEG PNG::PNG TBB::tbb TIFF::TIFF hwy::hwy
          ${WEBP_DEMUX_LIBRARY} ${WEBP_LIBRARY})

# Highway includes this file once for each instruction set.
set_source_files_properties(src/cpu/pixel_loops.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
