if(PINFEED_BUILD_CLI)
  pinfeed_pytest_suite(remote PINFEED_BIN=$<TARGET_FILE:pinfeed_command>
                       PINFEED_WITH_REMOTE=${PINFEED_WITH_REMOTE})
endif()
