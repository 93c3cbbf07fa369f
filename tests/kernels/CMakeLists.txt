find_package(JPEG REQUIRED)
find_package(ZLIB REQUIRED)

pinfeed_test_suite(kernels LIBRARIES pinfeed::pinfeed JPEG::JPEG ZLIB::ZLIB PRIVATE_HEADERS vision)
pinfeed_use_cuda(kernels_test)
