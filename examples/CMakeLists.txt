# Makes the program <name> from the folder of that name.
function(pinfeed_example name)
  pinfeed_sources(sources ${name})
  add_executable(${name} ${sources})
  pinfeed_configure(${name})
  target_include_directories(${name} PRIVATE ${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

pinfeed_example(classifier pinfeed::pinfeed)
pinfeed_use_cuda(classifier)

pinfeed_example(mnist pinfeed::pipeline)
