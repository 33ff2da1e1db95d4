#include "compiler/target/target.h"

#include <array>

#include "compiler/runtime/cpu_features.h"
#include "compiler/support/arithmetic.h"
#include "compiler/support/error.h"
#include "compiler/support/json.h"
#include "compiler/support/machine.h"
#include "compiler/support/text.h"
#include "compiler/target/cpu.h"
#include "compiler/target/setting.h"

namespace hone {
namespace {

constexpr int kMostCores = 1024;

struct Caches {
  std::string_view cpuPrefix;
  int64_t l1Kib;
  int64_t l2Kib;
};

/// By name rather than by asking this machine, so that a target means the same everywhere.
constexpr auto kCaches = std::to_array<Caches>({
    {"znver5", 48, 1024},
    {"znver4", 32, 1024},
    {"znver", 32, 512},
    {"skylake-avx512", 32, 1024},
    {"cascadelake", 32, 1024},
    {"cooperlake", 32, 1024},
    {"icelake-server", 48, 1280},
    {"icelake", 48, 512},
    {"tigerlake", 48, 1280},
    {"alderlake", 48, 1280},
    {"raptorlake", 48, 2048},
    {"sapphirerapids", 48, 2048},
    {"emeraldrapids", 48, 2048},
    {"graniterapids", 48, 2048},
    {"neoverse", 64, 1024},
    {"cortex-a76", 64, 512},
    {"apple", 128, 3072},
    {"", 32, 256},
});

/// Whether generated code may use `feature`: only if the runtime can check for it.
bool isUsable(const std::string& feature) { return hone_feature_index(feature.c_str()) >= 0; }

/// C has no way to ask for their instructions.
constexpr auto kFeaturesOfIntrinsics = std::to_array<std::string_view>(
    {"avx512bf16", "amx-int8", "amx-bf16", "i8mm", "bf16", "fullfp16"});

/// A virtual machine or an old kernel may hide features that a CPU's name implies. AMX is never
/// added, since a `+` would ask for it.
std::vector<std::string> hostChanges() {
  std::vector<std::string> changes;
  for (const std::string& feature : knownFeatures(hostTriple())) {
    const bool isHere = hone_cpu_has(hone_feature_index(feature.c_str())) != 0;
    if (isUsable(feature) && !(isHere && isAmx(feature)))
      changes.push_back((isHere ? "+" : "-") + feature);
  }
  std::ranges::sort(changes);
  return changes;
}

std::string textOr(const Setting& setting, const std::string& name, const std::string& fallback) {
  return setting.has(name) ? setting.text(name) : fallback;
}

void resolveProcessor(const Setting& setting, Target& target) {
  target.triple = normalizeTriple(textOr(setting, "mtriple", hostTriple()));
  const bool native = target.triple == hostTriple();
  const std::string baseline = target.isX86() ? "x86-64" : "generic";
  target.cpu = textOr(setting, "mcpu", textOr(setting, "march", native ? "native" : baseline));
  std::vector<std::string> changes;
  if (target.cpu == "native" && native) {
    target.cpu = hostCpu();
    target.isNative = true;
    changes = hostChanges();
  }
  const std::vector<std::string> cpus = knownCpus(target.triple);
  require(contains(cpus, target.cpu), "unknown CPU {} for {}; {}", quote(target.cpu), target.triple,
          suggestNearest(target.cpu, cpus));

  const std::vector<std::string> features = knownFeatures(target.triple);
  for (const std::string& change : setting.list("mattr")) {
    const bool hasSign = change[0] == '+' || change[0] == '-';
    const std::string name = change.substr(hasSign ? 1 : 0);
    require(contains(features, name), "unknown feature {}; {}", quote(name),
            suggestNearest(name, features));
    const bool asksForAmx = change[0] != '-' && isAmx(name);
    if (asksForAmx) target.askedFeatures.push_back(name);
    // Among variants, that is for those whose CPU has it.
    if (!asksForAmx || !setting.has("variants")) changes.push_back(hasSign ? change : "+" + name);
  }
  target.features = resolveFeatures(target.triple, target.cpu, changes);
  require(!target.isX86() || contains(target.features, "64bit"),
          "CPU {} cannot run 64-bit code; name a newer one", quote(target.cpu));
  std::erase_if(target.features, [](const std::string& feature) { return !isUsable(feature); });
  std::ranges::sort(target.features);
}

/// C may be for any processor. One of this machine's architecture is compiled for as llvm would.
void resolveC(const Setting& setting, Target& target) {
  const std::string cpu = textOr(setting, "mcpu", textOr(setting, "march", "generic"));
  if (cpu == "native" || (cpu != "generic" && contains(knownCpus(hostTriple()), cpu))) {
    resolveProcessor(setting, target);
  } else {
    target.cpu = cpu;
    target.isBareMetal = cpu != "generic";
  }
  target.triple = "c";
  for (const std::string_view feature : kFeaturesOfIntrinsics) std::erase(target.features, feature);
}

}  // namespace

bool Target::has(std::string_view feature) const { return contains(features, feature); }

bool Target::asksFor(std::string_view feature) const {
  return has(feature) && contains(askedFeatures, feature);
}

bool Target::hasRegistersOf(const Target& other) const {
  return triple == other.triple && (!isC() || cpu == other.cpu) && has("avx") == other.has("avx") &&
         has("avx512f") == other.has("avx512f") && hasFma() == other.hasFma();
}

Target resolveTarget(const Setting& setting) {
  Target target;
  (setting.is("c") ? resolveC : resolveProcessor)(setting, target);
  target.cores = static_cast<int>(setting.number("num-cores").value_or(usableCores()));
  require(target.cores <= kMostCores, "num-cores is {}; the limit is {}", target.cores, kMostCores);
  target.lanes = target.has("avx512f") ? 16 : target.has("avx") ? 8 : 4;
  target.registers = target.has("avx512f") || target.triple.starts_with("aarch64") ? 32 : 16;
  const Caches& caches = *std::ranges::find_if(
      kCaches, [&](const Caches& entry) { return target.cpu.starts_with(entry.cpuPrefix); });
  target.l1Bytes = setting.number("l1-cache-bytes").value_or(caches.l1Kib * 1024);
  target.l2Bytes = setting.number("l2-cache-bytes").value_or(caches.l2Kib * 1024);
  // A C compiler needs spare registers, and its time grows faster than a tile.
  if (target.isC()) target.registers = 10;
  if (target.isBareMetal) {  // Its "vectors" are groups of scalar registers, and its memory and
                             // flash are small.
    target.registers = 4;
    target.l2Bytes = target.l1Bytes;
    target.workspaceAlignment = target.constantAlignment = 16;
  }
  return target;
}

std::vector<Target> resolveVariants(const Setting& setting) {
  constexpr int kMostVariants = 16;
  std::vector<Target> variants{resolveTarget(setting)};
  if (setting.is("c") || !setting.has("variants")) return variants;
  require(count(setting.list("variants")) <= kMostVariants, "variants: the limit is {} CPUs",
          kMostVariants);
  for (const std::string& cpu : setting.list("variants")) {
    Setting own("target", "llvm");
    own.set("mtriple", variants[0].triple, "variants");
    own.set("mcpu", cpu, "variants");
    own.set("num-cores", std::to_string(variants[0].cores), "variants");
    const Target variant = withContext("variants", [&] { return resolveTarget(own); });
    if (std::ranges::none_of(variants,
                             [&](const Target& other) { return other.isSameAs(variant); }))
      variants.push_back(variant);
  }
  // Of two that need the same, the later is the more specific, as `native` is after `x86-64-v3`.
  std::stable_sort(variants.begin() + 1, variants.end(), [](const Target& a, const Target& b) {
    return std::pair(a.lanes, a.features.size()) < std::pair(b.lanes, b.features.size());
  });
  for (Target& variant : variants) {
    require(std::ranges::includes(variant.features, variants[0].features),
            "variants: {} lacks features of {}; name the least capable CPU with -mcpu",
            quote(variant.cpu), quote(variants[0].cpu));
    variant.sharesWeights = true;
    variant.askedFeatures = variants[0].askedFeatures;
  }
  return variants;
}

Target askingForAmx(Target target) {
  std::ranges::copy_if(target.features, std::back_inserter(target.askedFeatures), isAmx);
  return target;
}

Target parseTarget(const std::string& text) {
  return withContext("--target",
                     [&] { return resolveTarget(parseTargets(text, "--target").back()); });
}

Target resolveStored(const Target& stored) {
  // Through JSON, so that no stored text is taken for a flag or a path.
  const auto parse = [&](const std::vector<std::string>& features) {
    Json json{{"kind", "llvm"},
              {"mtriple", stored.triple},
              {"mcpu", stored.cpu},
              {"num-cores", stored.cores}};
    if (!features.empty()) json["mattr"] = features;
    if (stored.isC()) json = {{"kind", "c"}, {"mcpu", stored.cpu}, {"num-cores", stored.cores}};
    return parseTarget(printJson(json));
  };
  const Target plain = parse({});
  std::vector<std::string> changes;
  for (const std::string& feature : plain.features) {
    if (!stored.has(feature)) changes.push_back("-" + feature);
  }
  for (const std::string& feature : stored.features) {
    if (!plain.has(feature)) changes.push_back("+" + feature);
  }
  Target target = parse(changes);
  require(target.isSameAs(stored), "this hone does not know its features");
  return target;
}

std::string print(const Target& target) {
  if (target.isC()) return fmt::format("c -mcpu={} -num-cores={}", target.cpu, target.cores);
  const std::vector<std::string> implied = resolveFeatures(target.triple, target.cpu, {});
  std::vector<std::string> changes;
  for (const std::string& feature : implied) {
    if (isUsable(feature) && !target.has(feature)) changes.push_back("-" + feature);
  }
  for (const std::string& feature : target.features) {
    if (!contains(implied, feature) || target.asksFor(feature)) changes.push_back("+" + feature);
  }
  const std::string features = changes.empty() ? "" : " -mattr=" + join(changes, ",");
  return fmt::format("llvm -mtriple={} -mcpu={}{} -num-cores={}", target.triple, target.cpu,
                     features, target.cores);
}

}  // namespace hone
