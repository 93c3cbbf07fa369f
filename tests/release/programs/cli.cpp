#include <pinfeed/cli.hpp>

int main(int argc, char** argv) { return pinfeed::cli::run(argc, argv); }
