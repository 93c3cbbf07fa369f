pinfeed_sources(peer_sources peers)
add_executable(allocator_bench allocator_bench.cpp ${peer_sources})
pinfeed_configure(allocator_bench)
pinfeed_use_cuda(allocator_bench)
target_include_directories(allocator_bench PRIVATE .)
target_link_libraries(allocator_bench
  PRIVATE pinfeed::allocator benchmark::benchmark ${CMAKE_DL_LIBS})
