add_executable(vision_bench vision_bench.cpp)
pinfeed_configure(vision_bench)
target_include_directories(vision_bench PRIVATE ${PROJECT_SOURCE_DIR}/vision/src)
target_link_libraries(vision_bench PRIVATE pinfeed::pinfeed benchmark::benchmark)
