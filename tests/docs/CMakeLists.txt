if(PINFEED_WITH_CUDA)
  set(nvcc CUDACXX=${CMAKE_CUDA_COMPILER})
endif()
pinfeed_pytest_suite(docs CXX=${CMAKE_CXX_COMPILER} ${nvcc})
