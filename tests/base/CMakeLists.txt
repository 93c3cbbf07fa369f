pinfeed_test_suite(base)
