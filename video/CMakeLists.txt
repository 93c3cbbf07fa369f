# FFmpeg is loaded at run time, so only its headers are needed here. Without any, the library still
# builds, and says what to install when it is used.
set(PINFEED_FFMPEG_HEADERS "" CACHE STRING
    "A folder of headers for each major version of FFmpeg that is to work. Empty finds one")
find_path(FFMPEG_INCLUDE_DIR libavformat/avformat.h PATH_SUFFIXES ffmpeg)
find_library(AVFORMAT_LIBRARY avformat)
find_path(NVDEC_INCLUDE_DIR ffnvcodec/dynlink_loader.h)
find_package(TBB REQUIRED)
find_package(hwy REQUIRED)

pinfeed_library(video)
pinfeed_use_cuda(pinfeed_video)
target_link_libraries(pinfeed_video PUBLIC pinfeed::images PRIVATE TBB::tbb hwy::hwy ${CMAKE_DL_LIBS})
set(private_folders src ${PROJECT_SOURCE_DIR}/vision/src)
target_include_directories(pinfeed_video
  PRIVATE ${private_folders} ${CMAKE_CURRENT_BINARY_DIR}/generated)

get_target_property(sources pinfeed_video SOURCES)
list(REMOVE_ITEM sources src/ffmpeg/version.cpp)
if(PINFEED_WITH_CUDA AND NVDEC_INCLUDE_DIR)
  list(REMOVE_ITEM sources src/gpu/no_nvdec.cpp)
  target_include_directories(pinfeed_video SYSTEM PRIVATE ${NVDEC_INCLUDE_DIR})
else()
  list(FILTER sources EXCLUDE REGEX "/nvdec/")
  if(PINFEED_WITH_CUDA)
    message(STATUS "pinfeed: building without NVDEC (libffmpeg-nvenc-dev), so workers decode video")
  endif()
endif()
set_target_properties(pinfeed_video PROPERTIES SOURCES "${sources}")
# Highway includes the first once for each instruction set, and only tests link the second.
set_source_files_properties(src/decode/convert_row.cpp src/gpu/simulated_hardware.cpp
  src/gpu/nvdec/nvdec.cpp src/gpu/nvdec/session_pool.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set(header_folders ${PINFEED_FFMPEG_HEADERS})
set(library_folder "")
if(NOT header_folders AND FFMPEG_INCLUDE_DIR)
  set(header_folders ${FFMPEG_INCLUDE_DIR})
  if(AVFORMAT_LIBRARY)
    cmake_path(GET AVFORMAT_LIBRARY PARENT_PATH library_folder)
  endif()
endif()
set(builds "")
foreach(folder IN LISTS header_folders)
  # Versions before FFmpeg 5.1 lack the first of these, and are too old.
  if(NOT EXISTS ${folder}/libavformat/version_major.h OR NOT EXISTS ${folder}/libswscale/swscale.h)
    message(STATUS "pinfeed: ${folder} lacks libavformat or libswscale of FFmpeg 5.1 or later")
    continue()
  endif()
  file(STRINGS ${folder}/libavformat/version_major.h line REGEX "define LIBAVFORMAT_VERSION_MAJOR")
  string(REGEX MATCH "[0-9]+" major "${line}")
  set(build video_ffmpeg_${major})
  add_library(${build} OBJECT src/ffmpeg/version.cpp)
  pinfeed_configure(${build})
  set_target_properties(${build} PROPERTIES UNITY_BUILD OFF)
  target_compile_definitions(${build} PRIVATE PINFEED_FFMPEG_BUILD=${build})
  target_include_directories(${build} PRIVATE include ${private_folders})
  target_include_directories(${build} SYSTEM BEFORE PRIVATE ${folder})
  target_link_libraries(${build} PRIVATE pinfeed::images fmt::fmt)
  target_sources(pinfeed_video PRIVATE $<TARGET_OBJECTS:${build}>)
  list(APPEND builds ${build})
endforeach()
if(NOT builds)
  message(STATUS "pinfeed: building without FFmpeg (libavformat-dev, libswscale-dev), so no video")
endif()
list(SORT builds ORDER DESCENDING)
list(TRANSFORM builds REPLACE ".+" "namespace \\0 { FfmpegBuild build()<> }" OUTPUT_VARIABLE lines)
list(JOIN lines "\n" declarations)
string(REPLACE "<>" ";" declarations "${declarations}")
list(TRANSFORM builds APPEND "::build()")
list(JOIN builds ", " calls)
file(CONFIGURE OUTPUT generated/ffmpeg_builds.hpp @ONLY CONTENT [[
namespace pinfeed::video::detail {
@declarations@
inline std::vector<FfmpegBuild> ffmpeg_builds() { return {@calls@}; }
inline constexpr const char* kFfmpegFolderOfBuild = "@library_folder@";
}
]])
