pinfeed_test_suite(video LIBRARIES pinfeed::pinfeed PRIVATE_HEADERS video)
target_include_directories(video_test PRIVATE ${PROJECT_SOURCE_DIR}/vision/src)
