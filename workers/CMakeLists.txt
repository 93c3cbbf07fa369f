find_package(Boost 1.74 CONFIG REQUIRED)
find_package(TBB 2021 CONFIG REQUIRED)

pinfeed_library(workers)
target_link_libraries(pinfeed_workers
  PUBLIC pinfeed::base
  PRIVATE $<BUILD_INTERFACE:Boost::headers> TBB::tbb rt)
