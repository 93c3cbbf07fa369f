add_executable(sources_bench sources_bench.cpp)
pinfeed_configure(sources_bench)
target_link_libraries(sources_bench PRIVATE pinfeed::pipeline benchmark::benchmark_main fmt::fmt)
