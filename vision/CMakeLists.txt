find_package(JPEG REQUIRED)

pinfeed_library(vision)
pinfeed_use_cuda(pinfeed_vision)
target_link_libraries(pinfeed_vision PUBLIC pinfeed::pipeline PRIVATE JPEG::JPEG)
