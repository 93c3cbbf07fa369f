find_package(ZLIB REQUIRED)

pinfeed_library(storage)
target_link_libraries(pinfeed_storage PUBLIC pinfeed::base PRIVATE ZLIB::ZLIB)
