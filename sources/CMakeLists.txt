find_package(TBB 2021 CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

pinfeed_library(sources)
target_include_directories(pinfeed_sources SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(pinfeed_sources
  PUBLIC pinfeed::loader
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> TBB::tbb ZLIB::ZLIB
          ${UTF8PROC_LIBRARY})
