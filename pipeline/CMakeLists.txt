find_package(TBB 2021 CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

pinfeed_library(pipeline)
pinfeed_use_cuda(pinfeed_pipeline)
target_link_libraries(pinfeed_pipeline
  PUBLIC pinfeed::allocator pinfeed::workers
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> TBB::tbb ZLIB::ZLIB)
