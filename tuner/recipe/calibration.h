// Rounds the weights of a model to blocks, with the samples' help.
#pragma once

#include "compiler/passes/arithmetic.h"
#include "tuner/recipe/arithmetic_search.h"

namespace hone {

/// Gives the options of `front` that have weights in blocks their roundings, from the rows that the
/// samples with these numbers bring to each product. It keeps those that the database has, and
/// makes none if `seconds` are too few. A new rounding voids the errors that `front` holds.
void calibrate(const ArithmeticRequest& request, const std::vector<int>& samples, double seconds,
               ParetoFront& front);

/// Rounds weights as `front` says at the time, and each only once. Both arguments must outlive it.
decltype(PassContext::rounder) rounderFor(const ParetoFront& front, Database& database);

}  // namespace hone
