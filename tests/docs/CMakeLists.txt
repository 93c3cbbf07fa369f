pinfeed_pytest_suite(docs CXX=${CMAKE_CXX_COMPILER})
