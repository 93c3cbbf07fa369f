if(PINFEED_BUILD_EXAMPLES)
  pinfeed_pytest_suite(examples PINFEED_PROGRAMS=$<TARGET_FILE_DIR:classifier>)
endif()
