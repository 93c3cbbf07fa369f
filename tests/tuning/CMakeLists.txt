pinfeed_test_suite(tuning
  LIBRARIES pinfeed::pipeline nlohmann_json::nlohmann_json
  PRIVATE_HEADERS tuning)
target_include_directories(tuning_test PRIVATE ${PROJECT_SOURCE_DIR}/pipeline/src)
