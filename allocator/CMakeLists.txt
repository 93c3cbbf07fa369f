pinfeed_library(allocator)
pinfeed_use_cuda(pinfeed_allocator)
target_link_libraries(pinfeed_allocator
  PUBLIC pinfeed::base
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ${CMAKE_DL_LIBS})
