find_package(OpenMP REQUIRED COMPONENTS CXX)

pinfeed_test_suite(loader LIBRARIES pinfeed::pipeline OpenMP::OpenMP_CXX PRIVATE_HEADERS pipeline)
pinfeed_use_cuda(loader_test)
