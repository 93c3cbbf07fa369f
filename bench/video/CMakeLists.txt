add_executable(video_bench main.cpp)
pinfeed_configure(video_bench)
target_link_libraries(video_bench PRIVATE pinfeed::pinfeed fmt::fmt)
