find_package(CLI11 2 REQUIRED)

# Each src/commands/NAME.cpp defines make_NAME_command(), and is the subcommand NAME.
file(GLOB commands CONFIGURE_DEPENDS src/commands/*.cpp)
foreach(command IN LISTS commands)
  cmake_path(GET command STEM name)
  string(APPEND declarations "std::unique_ptr<Command> make_${name}_command();\n")
  string(APPEND entries "    CommandEntry{\"${name}\", make_${name}_command},\n")
endforeach()
configure_file(src/command_table.hpp.in generated/command_table.hpp @ONLY)

# All but main(), since the Python package ships the command too.
pinfeed_library(cli)
pinfeed_use_cuda(pinfeed_cli)
target_include_directories(pinfeed_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(pinfeed_cli
  PRIVATE pinfeed::pinfeed CLI11::CLI11 nlohmann_json::nlohmann_json)
# CLI11 runs once, and takes three times as long to compile when optimised.
set_source_files_properties(src/run.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(pinfeed_command main.cpp)
pinfeed_configure(pinfeed_command)
set_target_properties(pinfeed_command PROPERTIES OUTPUT_NAME pinfeed)
target_link_libraries(pinfeed_command PRIVATE pinfeed::cli)
