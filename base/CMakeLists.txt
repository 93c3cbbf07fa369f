# Distributions ship no CMake package for utf8proc.
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

pinfeed_library(base)
target_include_directories(pinfeed_base SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(pinfeed_base PRIVATE ${UTF8PROC_LIBRARY})
