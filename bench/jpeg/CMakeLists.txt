if(NOT PINFEED_WITH_CUDA)
  return()
endif()

function(pinfeed_jpeg_benchmark name)
  add_executable(${name} ${name}.cpp photos.cpp)
  pinfeed_configure(${name})
  pinfeed_use_cuda(${name})
  target_link_libraries(${name} PRIVATE benchmark::benchmark Threads::Threads ${ARGN})
endfunction()

pinfeed_jpeg_benchmark(jpeg_stage_bench pinfeed::pinfeed)
target_include_directories(jpeg_stage_bench PRIVATE ${PROJECT_SOURCE_DIR}/vision/src)

# NVJPEG_ROOT may name a copy outside the toolkit, such as that of the nvidia-nvjpeg wheel.
find_path(NVJPEG_INCLUDE_DIR nvjpeg.h HINTS ${NVJPEG_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS})
find_library(NVJPEG_LIBRARY NAMES nvjpeg libnvjpeg.so.${CUDAToolkit_VERSION_MAJOR}
             HINTS ${NVJPEG_ROOT}/lib ${CUDAToolkit_LIBRARY_DIR})
if(NVJPEG_INCLUDE_DIR AND NVJPEG_LIBRARY)
  pinfeed_jpeg_benchmark(nvjpeg_bench ${NVJPEG_LIBRARY})
  target_include_directories(nvjpeg_bench SYSTEM PRIVATE ${NVJPEG_INCLUDE_DIR})
else()
  message(STATUS "pinfeed: no nvJPEG, so no nvjpeg_bench. Set NVJPEG_ROOT to build it.")
endif()
