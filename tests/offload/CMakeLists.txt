find_package(JPEG REQUIRED)

pinfeed_test_suite(offload LIBRARIES pinfeed::vision JPEG::JPEG PRIVATE_HEADERS vision)
pinfeed_use_cuda(offload_test)
