pinfeed_library(base)
