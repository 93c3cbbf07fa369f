pinfeed_library(loader)
pinfeed_use_cuda(pinfeed_loader)
target_link_libraries(pinfeed_loader
  PUBLIC pinfeed::allocator pinfeed::workers pinfeed::storage
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
