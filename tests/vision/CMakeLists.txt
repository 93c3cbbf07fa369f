find_package(hwy REQUIRED)

pinfeed_test_suite(vision LIBRARIES pinfeed::vision hwy::hwy PRIVATE_HEADERS vision)
