pinfeed_library(allocator)
pinfeed_use_cuda(pinfeed_allocator)
target_link_libraries(pinfeed_allocator
  PUBLIC pinfeed::base
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ${CMAKE_DL_LIBS})
# A vector load of two fields that were just stored one by one stalls the warm path.
target_compile_options(pinfeed_allocator PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-tree-slp-vectorize>)
