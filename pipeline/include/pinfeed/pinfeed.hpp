#pragma once

#include <pinfeed/data_loader.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>
#include <pinfeed/sampler.hpp>
#include <pinfeed/sources.hpp>
