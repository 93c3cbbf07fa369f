find_package(TBB 2021 CONFIG REQUIRED)

pinfeed_test_suite(workers LIBRARIES pinfeed::workers TBB::tbb PRIVATE_HEADERS workers)
