#pragma once

#include <pinfeed/arrays.hpp>
#include <pinfeed/combine.hpp>
#include <pinfeed/file_list.hpp>
#include <pinfeed/tar_index.hpp>
#include <pinfeed/tar_members.hpp>
