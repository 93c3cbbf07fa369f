# Names every missing package at once, since pip's user has no ./dev to install them.

function(pinfeed_check_packages)
  set(headers_and_packages
      boost/interprocess/mapped_region.hpp libboost-dev
      oneapi/tbb.h libtbb-dev
      fmt/core.h libfmt-dev
      nlohmann/json.hpp nlohmann-json3-dev
      utf8proc.h libutf8proc-dev
      zlib.h zlib1g-dev
      jpeglib.h libjpeg-dev
      png.h libpng-dev
      libdeflate.h libdeflate-dev
      gif_lib.h libgif-dev
      webp/demux.h libwebp-dev
      tiffio.h libtiff-dev
      hwy/highway.h libhwy-dev
      CLI/CLI.hpp libcli11-dev
      dlpack/dlpack.h libdlpack-dev)
  set(missing "")
  while(headers_and_packages)
    list(POP_FRONT headers_and_packages header package)
    unset(folder)
    find_path(folder ${header} NO_CACHE)
    if(NOT folder)
      string(APPEND missing " ${package}")
    endif()
  endwhile()
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  if(NOT Python_Development.Module_FOUND)
    string(APPEND missing " python3-dev")
  endif()
  if(missing)
    message(FATAL_ERROR "pinfeed is built from source, and needs packages that are not installed. "
                        "On Debian or Ubuntu, run this and try again:\n"
                        "  sudo apt-get install${missing}\n"
                        "${PINFEED_WITHOUT_ROOT}\n")
  endif()
endfunction()

# A Python from conda loads its own libstdc++, into which a newer compiler's code does not import.
function(pinfeed_check_cxx_runtime)
  find_package(Python 3.10 QUIET REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(sys.base_prefix, end='')"
                  OUTPUT_VARIABLE prefix)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so
                  OUTPUT_VARIABLE linked OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT EXISTS "${linked}" OR NOT EXISTS "${prefix}/lib/libstdc++.so.6")
    return()
  endif()
  file(REAL_PATH "${linked}" linked)
  file(REAL_PATH "${prefix}/lib/libstdc++.so.6" loaded)
  string(REGEX MATCH "6\\.0\\.[0-9]+$" linked "${linked}")
  string(REGEX MATCH "6\\.0\\.[0-9]+$" loaded "${loaded}")
  if(loaded AND loaded VERSION_LESS linked
     AND NOT CMAKE_MODULE_LINKER_FLAGS MATCHES "static-libstdc")
    message(FATAL_ERROR "This Python loads libstdc++ ${loaded} from ${prefix}/lib, but the compiler "
                        "has ${linked}, so import pinfeed would fail. Update it with\n"
                        "  conda install -c conda-forge libstdcxx-ng\n"
                        "or install the wheel that ./dev wheel makes.\n")
  endif()
endfunction()

pinfeed_check_packages()
pinfeed_check_cxx_runtime()
