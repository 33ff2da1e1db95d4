#pragma once

#include <functional>

#include "compiler/ops/winograd.h"
#include "compiler/schedule/steps.h"
#include "compiler/target/target.h"

namespace hone {

/// Takes one of `options` for the decision `what`, as a Sampler does.
using ChooseNumber = std::function<int64_t(const std::string& what, std::vector<int64_t> options,
                                           int64_t preferred, bool isForm)>;

/// F(tile, taps) for each axis of stage `id`; nothing for the direct algorithm, or if it is no
/// convolution. Where extents vary, the preferred form suits the middle of their ranges.
std::vector<FilterForm> chooseWinogradForms(const Program& program, int id, const Target& target,
                                            const ChooseNumber& choose);

}  // namespace hone
