#include "compiler/loops/scalar_op.h"

#include <array>
#include <cmath>

#include "compiler/loops/approximate_math.h"

namespace hone {
namespace {

/// One call into the C library for each lane.
constexpr int kLibraryCalls = 200;

constexpr auto kInfos = std::to_array<ScalarOpInfo>({
    {"add"},
    {"sub"},
    {"mul"},
    {"div", 8},
    {"fmod", kLibraryCalls},
    {"min"},
    {"max"},
    {"equal"},
    {"less"},
    {"less_equal"},
    {"and"},
    {"or"},
    {"xor"},
    {"shift_left"},
    {"shift_right"},
    {"mul_high", 8},
    {"dot_pairs"},
    {"dot_quads"},
    {"dot_octets"},
    {"dot_bfloats"},
    {"dot_halves"},
    {"nearest"},
    {"to_bfloat", 4},
    {"from_bfloat"},
    {"to_half"},
    {"from_half"},
    {"rough_exp", 10, approximate::exp},
    {"rough_erf", 10, approximate::erf},
    {"rough_tanh", 16, approximate::tanh},
    {"fabs", 1, ::fabs},
    {"floor", 1, ::floor},
    {"nearbyint", 1, ::nearbyint},
    {"round", 4, ::round},
    {"sqrt", 8, ::sqrt},
    {"exp", 13, ::exp},
    {"log", 26, ::log},
    {"erf", 22, ::erf},
    {"tanh", 22, ::tanh},
    {"pow", kLibraryCalls},
    {"sin", kLibraryCalls, ::sin},
    {"cos", kLibraryCalls, ::cos},
    {"tan", kLibraryCalls, ::tan},
    {"asin", kLibraryCalls, ::asin},
    {"acos", kLibraryCalls, ::acos},
    {"atan", kLibraryCalls, ::atan},
    {"sinh", kLibraryCalls, ::sinh},
    {"cosh", kLibraryCalls, ::cosh},
    {"asinh", kLibraryCalls, ::asinh},
    {"acosh", kLibraryCalls, ::acosh},
    {"atanh", kLibraryCalls, ::atanh},
    {"select"},
    {"cast"},
    {"bitcast"},
});
static_assert(kInfos.size() == static_cast<size_t>(ScalarOp::Bitcast) + 1);

}  // namespace

const ScalarOpInfo& info(ScalarOp op) { return kInfos.at(static_cast<size_t>(op)); }

}  // namespace hone
