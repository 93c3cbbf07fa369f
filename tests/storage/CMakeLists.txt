pinfeed_test_suite(storage LIBRARIES pinfeed::storage PRIVATE_HEADERS storage)
