// The boundary to ONNX Runtime, which no exception may cross.
#pragma once

#include <onnxruntime_cxx_api.h>

#include "tuner/engine/build_order.h"

namespace hone::provider {

constexpr const char* kName = "HoneExecutionProvider";

/// Null, or the status for what `action` throws.
OrtStatus* statusOf(const std::function<void()>& action) noexcept;

/// Passes hone's warnings and notes to the session's log.
Caller callerFor(const Ort::Logger& logger);

/// Of those that are not left out.
std::vector<std::string> namesOf(const std::vector<Ort::ConstValueInfo>& values);

}  // namespace hone::provider
