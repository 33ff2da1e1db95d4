#include "tuner/device/device.h"

#include <sstream>

#include "compiler/runtime/cpu_features.h"
#include "compiler/support/arithmetic.h"
#include "compiler/support/error.h"
#include "compiler/support/machine.h"
#include "compiler/support/text.h"
#include "compiler/target/cpu.h"

namespace hone {
namespace {

std::string architectureOf(const std::string& triple) { return triple.substr(0, triple.find('-')); }

bool isGeneric(const std::string& cpu) { return cpu == "generic" || cpu.starts_with("x86-64"); }

std::string otherProcessor(const Device& device, const Target& target) {
  return fmt::format("its processor is {}not {}", device.cpu().empty() ? "" : device.cpu() + ", ",
                     target.cpu);
}

bool isLikeThisMachine(const Device& device) {
  static const std::string kModel = processorModel();
  return device.architecture == architectureOf(hostTriple()) && device.model == kModel;
}

}  // namespace

std::string Device::cpu() const {
  if (isLikeThisMachine(*this)) return hostCpu();
  const std::string name = architecture == "aarch64" ? armCpuOf(model) : "generic";
  return name == "generic" ? "" : name;
}

Device thisMachine() {
  Device device{
      hostName(),      architectureOf(hostTriple()), usableCores(), usableMemoryBytes(), {},
      processorModel()};
  for (int feature = 0; hone_feature_name(feature) != nullptr; ++feature) {
    if (hone_cpu_has(feature) != 0) device.features.emplace_back(hone_feature_name(feature));
  }
  return device;
}

Device parseDevice(const std::string& lines) {
  std::istringstream text(lines);
  Device device;
  std::string features;
  std::getline(text, device.host);
  text >> device.architecture >> device.cores >> device.memoryBytes;
  std::getline(text.ignore(), features);
  require(!text.fail() && isCName(device.architecture), ErrorKind::System,
          "the worker's description is damaged");
  device.features = split(features, " ");
  std::getline(text, device.model, '\0');
  return device;
}

std::string whyCannotTime(const Device& device, const Target& target) {
  if (target.isBareMetal) return fmt::format("it is no {}", target.cpu);
  if (!target.isC() && architectureOf(target.triple) != device.architecture)
    return fmt::format("it is {}, not {}", device.architecture, architectureOf(target.triple));
  for (const std::string& feature : target.features) {
    if (!contains(device.features, feature)) return fmt::format("its CPU lacks {}", feature);
  }
  if (target.isNative && device.cpu() != target.cpu)
    return otherProcessor(device, target) + ", which the target took from the tuning machine";
  if (target.cores > device.cores) {
    return fmt::format("num-cores is {}, but only {} can be used there, so timings would mislead",
                       target.cores, device.cores);
  }
  return "";
}

std::string whyUnlike(const Device& device, const Target& target) {
  const bool isOther =
      !isGeneric(target.cpu) && !device.cpu().empty() && device.cpu() != target.cpu;
  const std::string problem = whyCannotTime(device, target);
  return problem.empty() && isOther ? otherProcessor(device, target) : problem;
}

std::string targetTextFor(const Device& device) {
  const auto has = [&](const char* feature) { return contains(device.features, feature); };
  const std::string triple = normalizeTriple(device.architecture + "-linux-gnu");
  std::string cpu = device.cpu();
  if (cpu.empty()) {
    cpu = device.architecture != "x86_64" ? "generic"
          : has("avx512vl")               ? "x86-64-v4"
          : has("avx2")                   ? "x86-64-v3"
          : has("sse4.2")                 ? "x86-64-v2"
                                          : "x86-64";
  }
  const std::vector<std::string> implied = resolveFeatures(triple, cpu, {});
  std::vector<std::string> changes;
  for (int feature = 0; hone_feature_name(feature) != nullptr; ++feature) {
    const char* name = hone_feature_name(feature);
    // A `+` would ask for AMX in default schedules.
    if (has(name) != contains(implied, name) && !(has(name) && isAmx(name)))
      changes.push_back((has(name) ? "+" : "-") + std::string(name));
  }
  return fmt::format("llvm -mtriple={}-linux-gnu -mcpu={}{} -num-cores={}", device.architecture,
                     cpu, changes.empty() ? "" : " -mattr=" + join(changes, ","), device.cores);
}

}  // namespace hone
