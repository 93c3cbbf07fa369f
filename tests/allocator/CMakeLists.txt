pinfeed_test_suite(allocator LIBRARIES pinfeed::allocator nlohmann_json::nlohmann_json)
pinfeed_use_cuda(allocator_test)
target_include_directories(allocator_test PRIVATE .)
target_compile_definitions(allocator_test PRIVATE LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE)
if(PINFEED_WITH_CUDA)
  # CUDA 13 keeps CCCL in a folder of its own, which only nvcc knows of.
  list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl_folders)
  target_include_directories(allocator_test SYSTEM PRIVATE ${cccl_folders})
endif()
