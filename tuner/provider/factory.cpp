// What ONNX Runtime looks for in the library.
#include "tuner/provider/provider.h"

namespace hone::provider {
namespace {

OrtStatus* offerCpu(OrtEpFactory* factory, const OrtHardwareDevice* const* devices,
                    size_t deviceCount, OrtEpDevice** offers, size_t mostOffers,
                    size_t* offerCount) noexcept {
  *offerCount = 0;
  for (const OrtHardwareDevice* device : std::span(devices, mostOffers > 0 ? deviceCount : 0)) {
    if (Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
    OrtStatus* status = Ort::GetEpApi().CreateEpDevice(factory, device, nullptr, nullptr, offers);
    *offerCount = status == nullptr ? 1 : 0;
    return status;
  }
  return nullptr;
}

OrtEpFactory makeFactory() {
  static const std::string kVersion = v1::version();
  OrtEpFactory factory{.ort_version_supported = ORT_API_VERSION};
  factory.GetName = [](const OrtEpFactory*) noexcept { return kName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "hone"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return kVersion.c_str(); };
  factory.GetSupportedDevices = offerCpu;
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const*, size_t, const OrtSessionOptions* session,
                        const OrtLogger* logger, OrtEp** made) noexcept {
    return statusOf([&] { *made = std::make_unique<Provider>(*session, *logger).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* made) noexcept {
    delete static_cast<Provider*>(made);
  };
  // It works in the CPU's memory, with ONNX Runtime's allocator and no streams.
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** none) noexcept -> OrtStatus* {
    *none = nullptr;
    return nullptr;
  };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*,
                                  OrtDataTransferImpl** none) noexcept -> OrtStatus* {
    *none = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace hone::provider

#pragma GCC visibility push(default)
// NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime fixes the name.
extern "C" OrtStatus* CreateEpFactories(const char* /*registeredName*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        size_t mostFactories, size_t* factoryCount) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_EP_FAIL,
                                         "this ONNX Runtime is older than the headers that hone's "
                                         "provider was built with; upgrade it");
  Ort::InitApi(api);
  return hone::provider::statusOf([&] {
    hone::require(mostFactories > 0, "ONNX Runtime has left no room for a provider");
    factories[0] = new OrtEpFactory(hone::provider::makeFactory());
    *factoryCount = 1;
  });
}

// NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime fixes the name.
extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete factory;
  return nullptr;
}
#pragma GCC visibility pop
