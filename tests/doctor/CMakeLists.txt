if(PINFEED_BUILD_CLI)
  pinfeed_test_suite(doctor LIBRARIES pinfeed::cli pinfeed::pipeline PRIVATE_HEADERS cli)
endif()
