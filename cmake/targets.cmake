# What every pinfeed target has in common.

# Sets `out` to the sources below `folder`. Those in a folder named cuda/ are taken when building
# with the CUDA Toolkit, and their stand-ins in no_cuda/ otherwise.
function(pinfeed_sources out folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
       ${folder}/*.cpp ${folder}/*.cu)
  if(PINFEED_WITH_CUDA)
    list(FILTER sources EXCLUDE REGEX "(^|/)no_cuda/")
  else()
    list(FILTER sources EXCLUDE REGEX "(^|/)cuda/")
  endif()
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

function(pinfeed_configure target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_EXTENSIONS OFF CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY None
    POSITION_INDEPENDENT_CODE ON)
  # Fused multiply-add would change resize weights and normalised values in the last bit.
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -ffp-contract=off>
    $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false --expt-relaxed-constexpr
                               -Xcompiler=-Wall,-Wextra,-ffp-contract=off>)
  if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC takes a source that a unity file includes for a header, and warns of its local types.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
  endif()
  if(PINFEED_WERROR)
    set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ON)
  endif()
  if(PINFEED_SANITIZE)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:
      -fsanitize=${PINFEED_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer>)
    target_link_options(${target} PUBLIC -fsanitize=${PINFEED_SANITIZE})
  endif()
endfunction()

# Links the static CUDA runtime, in a build that has it.
function(pinfeed_use_cuda target)
  if(PINFEED_WITH_CUDA)
    target_link_libraries(${target} PRIVATE CUDA::cudart_static)
  endif()
endfunction()

# Makes pinfeed::<name> from the current folder's include/ and src/.
function(pinfeed_library name)
  set(target pinfeed_${name})
  pinfeed_sources(sources src)
  add_library(${target} STATIC ${sources})
  add_library(pinfeed::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  pinfeed_configure(${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  # A parent project without a build type would otherwise get an unoptimised loader.
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O2>)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE src)
  target_link_libraries(${target} PRIVATE fmt::fmt Threads::Threads)
endfunction()

# Makes pinfeed::<name>, which has no code and brings the given libraries.
function(pinfeed_bundle name)
  add_library(pinfeed_${name} INTERFACE)
  add_library(pinfeed::${name} ALIAS pinfeed_${name})
  set_target_properties(pinfeed_${name} PROPERTIES EXPORT_NAME ${name})
  target_link_libraries(pinfeed_${name} INTERFACE ${ARGN})
endfunction()
