find_package(JPEG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(hwy REQUIRED)

pinfeed_test_suite(vision LIBRARIES pinfeed::pinfeed hwy::hwy JPEG::JPEG ZLIB::ZLIB
  PRIVATE_HEADERS vision)
if(PINFEED_STB AND STB_INCLUDE_DIR)
  target_compile_definitions(vision_test PRIVATE PINFEED_WITH_STB)
endif()
target_sources(vision_test PRIVATE ../kernels/jpeg_files.cpp ../kernels/png_files.cpp
  ../loader/processes.cpp)
