#include "tuner/provider/host.h"

namespace hone::provider {

OrtStatus* statusOf(const std::function<void()>& action) noexcept {
  const auto create = Ort::GetApi().CreateStatus;
  try {
    action();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return create(error.GetOrtErrorCode(), error.what());
  } catch (const Error& error) {
    return create(error.kind() == ErrorKind::System ? ORT_EP_FAIL : ORT_INVALID_ARGUMENT,
                  error.what());
  } catch (const std::exception& error) {
    return create(ORT_EP_FAIL, error.what());
  } catch (...) {
    return create(ORT_EP_FAIL, "an unknown exception");
  }
}

Caller callerFor(const Ort::Logger& logger) {
  const auto logAt = [&](OrtLoggingLevel level) {
    return [logger, level](const std::string& text) {
      if (level >= logger.GetLoggingSeverityLevel())
        logger.LogMessage(level, "hone", 0, kName, text.c_str());
    };
  };
  return {{logAt(ORT_LOGGING_LEVEL_WARNING), logAt(ORT_LOGGING_LEVEL_INFO)}};
}

std::vector<std::string> namesOf(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names;
  for (const Ort::ConstValueInfo& value : values) {
    if (value != nullptr) names.push_back(value.GetName());
  }
  return names;
}

}  // namespace hone::provider
