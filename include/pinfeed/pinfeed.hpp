#pragma once

#include <pinfeed/bench.hpp>
#include <pinfeed/data_loader.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>
#include <pinfeed/sampler.hpp>
#include <pinfeed/sources.hpp>
#include <pinfeed/tune.hpp>
