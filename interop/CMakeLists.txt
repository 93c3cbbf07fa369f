# Headers only, so that neither libtorch nor DLPack is needed by those who do not include them.
target_include_directories(pinfeed_all
  INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
if(PINFEED_INSTALL)
  install(DIRECTORY include/ TYPE INCLUDE COMPONENT dev)
endif()
