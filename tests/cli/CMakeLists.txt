if(PINFEED_BUILD_CLI)
  pinfeed_pytest_suite(cli PINFEED_BIN=$<TARGET_FILE:pinfeed_command>)
endif()
