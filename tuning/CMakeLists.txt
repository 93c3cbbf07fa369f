pinfeed_library(tuning)
target_link_libraries(pinfeed_tuning PUBLIC pinfeed::loader)
