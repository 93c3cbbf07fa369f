add_executable(video_bench ceiling.cpp main.cpp)
pinfeed_configure(video_bench)
target_include_directories(video_bench
  PRIVATE ${PROJECT_SOURCE_DIR}/video/src ${PROJECT_SOURCE_DIR}/vision/src)
target_link_libraries(video_bench PRIVATE pinfeed::pinfeed fmt::fmt)
