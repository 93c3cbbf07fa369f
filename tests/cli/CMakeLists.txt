if(NOT PINFEED_BUILD_CLI)
  return()
endif()

set(python /usr/bin/python3)
if(DEFINED ENV{PINFEED_TEST_PYTHON})
  set(python $ENV{PINFEED_TEST_PYTHON})
endif()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  add_test(NAME cli.${name} COMMAND ${python} -B -m pytest -q -rs -p no:cacheprovider ${file}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # A file whose tests all skipped themselves is shown as skipped.
  set_tests_properties(cli.${name} PROPERTIES
    ENVIRONMENT PINFEED_BIN=$<TARGET_FILE:pinfeed_command>
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
endforeach()
