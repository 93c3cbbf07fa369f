pinfeed_test_suite(tuning
  LIBRARIES pinfeed::pipeline nlohmann_json::nlohmann_json
  PRIVATE_HEADERS tuning)
