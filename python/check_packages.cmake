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
                        "  sudo apt-get install${missing}\n")
  endif()
endfunction()

pinfeed_check_packages()
