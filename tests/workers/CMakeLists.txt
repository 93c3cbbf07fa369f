pinfeed_test_suite(workers LIBRARIES pinfeed::workers PRIVATE_HEADERS workers)
