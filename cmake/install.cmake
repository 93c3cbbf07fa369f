# cmake --install, the package that find_package(pinfeed) reads, and the Debian packages.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pinfeed)

# Each library has a file of its own, so that a user needs only its dependencies.
function(pinfeed_export name target)
  install(TARGETS ${target} EXPORT pinfeed-${name} COMPONENT dev)
  install(EXPORT pinfeed-${name} NAMESPACE pinfeed:: DESTINATION ${package_folder} COMPONENT dev)
endfunction()

set(installed_components "")
foreach(name base allocator workers storage loader sources tuning pipeline images video)
  if(TARGET pinfeed_${name})
    pinfeed_export(${name} pinfeed_${name})
    get_target_property(folder pinfeed_${name} SOURCE_DIR)
    install(DIRECTORY ${folder}/include/ TYPE INCLUDE COMPONENT dev)
    list(APPEND installed_components ${name})
  endif()
endforeach()
if(TARGET pinfeed_all)
  pinfeed_export(pinfeed pinfeed_all)
  list(APPEND installed_components pinfeed)
endif()
if(TARGET pinfeed_command)
  install(TARGETS pinfeed_command COMPONENT command)
  install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/pinfeed RENAME copyright
          COMPONENT command)
endif()
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/pinfeed-dev RENAME copyright
        COMPONENT dev)

configure_file(cmake/pinfeed-config.cmake.in package/pinfeed-config.cmake @ONLY)
write_basic_package_version_file(package/pinfeed-config-version.cmake
                                 COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder} COMPONENT dev)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The pinfeed authors")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

  set(CPACK_DEBIAN_COMMAND_PACKAGE_NAME pinfeed)
  set(CPACK_DEBIAN_COMMAND_DESCRIPTION "The pinfeed command.")
  set(CPACK_DEBIAN_COMMAND_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_COMMAND_PACKAGE_SHLIBDEPS ON)

  # The CUDA Toolkit is not among these, since most users have it from outside apt.
  set(CPACK_DEBIAN_DEV_PACKAGE_NAME pinfeed-dev)
  set(CPACK_DEBIAN_DEV_DESCRIPTION "Headers, static libraries and the CMake package.")
  set(CPACK_DEBIAN_DEV_PACKAGE_SECTION libdevel)
  string(JOIN ", " CPACK_DEBIAN_DEV_PACKAGE_DEPENDS
         "libfmt-dev (>= ${fmt_VERSION_MAJOR})" libtbb-dev libutf8proc-dev zlib1g-dev
         libcurl4-openssl-dev libpugixml-dev
         libdeflate-dev libgif-dev libhwy-dev libjpeg-dev libpng-dev libtiff-dev libwebp-dev)
  include(CPack)
endif()
