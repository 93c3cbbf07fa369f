find_package(JPEG REQUIRED)

pinfeed_test_suite(kernels LIBRARIES pinfeed::pinfeed JPEG::JPEG PRIVATE_HEADERS vision)
pinfeed_use_cuda(kernels_test)
