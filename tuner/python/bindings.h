// What the parts of hone._native share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "tuner/api/state.h"

namespace nb = nanobind;

namespace hone::v1 {

/// Sketches, and what a user adds to a job.
void bindSchedules(nb::module_& module);

}  // namespace hone::v1
