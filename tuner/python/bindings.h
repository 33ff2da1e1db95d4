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

/// A model's names, and so the messages about it, need not be UTF-8.
nb::str decoded(const std::string& text);

using Unlocked = nb::call_guard<nb::gil_scoped_release>;

/// Paths cross as os.fsencode() gives them.
std::string pathFrom(const nb::bytes& path);

/// A model's bytes, and the descriptors of its data files by their locations.
using Content = std::pair<nb::bytes, std::map<std::string, int>>;
OpenFiles filesFrom(const std::optional<Content>& content);

/// They log to Python, and let it raise an interrupt.
const Hooks& pythonHooks();

/// Takes the inputs' types and the attributes. Returns IR text, or else why there is none.
using Definition = std::function<std::pair<std::string, std::string>(
    std::vector<std::optional<std::pair<std::string, Shape>>>, decltype(CustomNode::attributes))>;

using Definitions = std::map<std::string, Definition>;
CustomOperators operatorsFrom(const Definitions& definitions);

using RangePairs = std::map<std::string, std::pair<int64_t, int64_t>>;
std::map<std::string, Range> rangesFrom(const RangePairs& pairs);

void bindErrors(nb::module_& module);
void bindEngines(nb::module_& module);

/// Sketches, and what a user adds to a job.
void bindSchedules(nb::module_& module);

}  // namespace hone::v1
