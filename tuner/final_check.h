#pragma once

#include "tuner/model_timer.h"

namespace hone {

/// Revokes the winners of `job` that won alone but lose in the model: those that are clearly slower
/// there, and, if the whole model is, all that are not faster. Returns the names of their tasks.
std::vector<std::string> revokeLosers(const ModelTimes& times, const Coverage& tuned,
                                      const Job& job, Database& database);

}  // namespace hone
