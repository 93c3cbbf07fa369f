pinfeed_test_suite(measure
  LIBRARIES pinfeed::pipeline nlohmann_json::nlohmann_json
  PRIVATE_HEADERS pipeline)
