#include "tuner/apply/difference.h"

#include <fmt/core.h>

#include <cmath>

#include "compiler/passes/pass_context.h"
#include "compiler/support/tensor.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

std::string operatorsOf(const Workload& workload) {
  return workload.name.substr(0, workload.name.find(' '));
}

std::string shapesOf(const Workload& workload) {
  return workload.name.substr(workload.name.find(' ') + 1);
}

std::string_view leadingOperatorOf(std::string_view name) {
  return name.substr(0, name.find_first_of("+> "));
}

std::string typesOf(const Workload& workload) {
  std::vector<std::string> names;
  for (const DTypeInfo& type : allDTypes()) {
    if (workload.text.find(fmt::format(": {}[", type.name)) != std::string::npos)
      names.emplace_back(type.name);
  }
  return join(names, " and ");
}

/// The sum of the logarithmic distances of their numbers.
double distanceOf(const std::string& shapes, const std::string& others) {
  const std::vector<std::string> a = split(shapes, "[],x/");
  const std::vector<std::string> b = split(others, "[],x/");
  const auto logAt = [](const std::vector<std::string>& words, size_t i) {
    return i < words.size() ? std::log(std::max<int64_t>(parseInteger(words[i]).value_or(1), 1))
                            : 0;
  };
  double distance = 0;
  for (size_t i = 0; i < std::max(a.size(), b.size()); ++i)
    distance += std::abs(logAt(a, i) - logAt(b, i));
  return distance;
}

void note(Difference& difference, const std::string& field, double distance,
          const std::string& cause) {
  difference.fields.push_back(field);
  difference.causes.push_back(cause);
  difference.distance += distance;
}

std::string contrast(std::string_view what, const std::string& theirs, const std::string& ours) {
  return fmt::format("{} {}, not {}", what, quote(theirs), quote(ours));
}

void compareFunctions(const Workload& stored, const Workload& wanted, bool linkParams,
                      Difference& difference) {
  if (stored.key == wanted.key) return;
  const std::string linking =
      fmt::format("link-params {}, not {} (give tune and compile the same --pass-config {})",
                  linkParams ? "off" : "on", linkParams ? "on" : "off", kFuseLinkParams.name);
  if (stored.structureKey == wanted.structureKey)
    return note(difference, "link-params", 1, linking);
  const bool sameAnchor = !wanted.anchorKey.empty() && stored.anchorKey == wanted.anchorKey;
  const bool sameTypes = sameAnchor || typesOf(stored) == typesOf(wanted);
  const bool sameOperators = operatorsOf(stored) == operatorsOf(wanted);
  if (!sameAnchor && shapesOf(stored) != shapesOf(wanted)) {
    note(difference, "shape", 16 + 4 * distanceOf(shapesOf(stored), shapesOf(wanted)),
         contrast("shape", shapesOf(stored), shapesOf(wanted)));
  } else if (!sameAnchor && sameTypes && (sameOperators || !wanted.anchorKey.empty())) {
    note(difference, "shape", 12, "another shape of padding, window or operand");
  }
  if (!sameTypes) note(difference, "type", 8, contrast("type", typesOf(stored), typesOf(wanted)));
  if (!sameOperators) {
    note(difference, "epilogue", 3, contrast("epilogue", operatorsOf(stored), operatorsOf(wanted)));
  } else if (sameAnchor) {
    note(difference, "epilogue", 2, "other operands in its epilogue");
  }
  if (stored.text.find(linkParams ? "= parameter" : "= linked constant") != std::string::npos)
    note(difference, "link-params", 1, linking);
}

void compareTargets(const Target& stored, const Target& wanted, Difference& difference) {
  const double distance = stored.hasRegistersOf(wanted) ? 1 : 4;
  if (stored.kind() != wanted.kind()) {
    note(difference, "CPU", distance, contrast("CPU of target kind", stored.kind(), wanted.kind()));
  } else if (stored.triple != wanted.triple) {
    note(difference, "CPU", distance, contrast("CPU of mtriple", stored.triple, wanted.triple));
  } else if (stored.cpu != wanted.cpu) {
    note(difference, "CPU", distance, contrast("CPU", stored.cpu, wanted.cpu));
  } else if (stored.features != wanted.features) {
    note(difference, "CPU", distance,
         contrast("CPU features", join(stored.features, ","), join(wanted.features, ",")));
  }
  if (stored.cores != wanted.cores) {
    note(difference, "cores", 1.5,
         contrast("num-cores", std::to_string(stored.cores), std::to_string(wanted.cores)));
  }
}

}  // namespace

bool namesSameAnchor(const Workload& a, const Workload& b) {
  return leadingOperatorOf(a.name) == leadingOperatorOf(b.name) && shapesOf(a) == shapesOf(b);
}

std::optional<Difference> differenceOf(const StoredTask& stored, const Workload& wanted,
                                       const Target& target, bool linkParams) {
  const Workload& theirs = stored.workload;
  if (leadingOperatorOf(theirs.name) != leadingOperatorOf(wanted.name)) return std::nullopt;
  Difference difference;
  compareFunctions(theirs, wanted, linkParams, difference);
  compareTargets(stored.target, target, difference);
  // Names outlast a release that changes the keys.
  const bool sameWork = theirs.structureKey == wanted.structureKey ||
                        (!wanted.anchorKey.empty() && theirs.anchorKey == wanted.anchorKey) ||
                        (theirs.name == wanted.name && typesOf(theirs) == typesOf(wanted));
  difference.transfers =
      sameWork && !difference.fields.empty() && stored.target.hasRegistersOf(target);
  return difference;
}

}  // namespace hone
