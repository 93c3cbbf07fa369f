#pragma once

// The Rules of every alternative of Step. One that is missing here fails to compile.

#include "steps/apply.hpp"
#include "steps/center_crop.hpp"
#include "steps/flip.hpp"
#include "steps/grayscale.hpp"
#include "steps/normalize.hpp"
#include "steps/random_crop.hpp"
#include "steps/random_resized_crop.hpp"
#include "steps/resize.hpp"
