#include "compiler/frontend/import_options.h"

#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace hone {

DimensionRanges parseDimensions(const std::vector<std::string>& flags) {
  DimensionRanges ranges;
  for (const std::string& flag : flags) {
    const size_t equals = flag.rfind('=');
    const std::string_view values = std::string_view(flag).substr(equals + 1);
    const size_t dots = values.find("..");
    const std::optional<int64_t> lowest = parseInteger(trimmed(values.substr(0, dots)));
    const std::optional<int64_t> highest =
        dots == std::string_view::npos ? lowest : parseInteger(trimmed(values.substr(dots + 2)));
    if (equals == std::string::npos || !lowest || !highest)
      fail("--dim: cannot read {}; write it like batch=1 or length=1..512", quote(flag));
    const std::string name(trimmed(std::string_view(flag).substr(0, equals)));
    require(ranges.emplace(name, Interval{*lowest, *highest}).second, "--dim: {} is given twice",
            quote(name));
  }
  return ranges;
}

std::map<std::string, std::string> parseInputValues(const std::vector<std::string>& flags) {
  std::map<std::string, std::string> values;
  for (const std::string& flag : flags) {
    const size_t equals = flag.rfind('=');
    require(equals != std::string::npos,
            "--input-value: cannot read {}; write it like rate=16000 or scales=0.5,1", quote(flag));
    const std::string name(trimmed(std::string_view(flag).substr(0, equals)));
    require(values.emplace(name, flag.substr(equals + 1)).second,
            "--input-value: {} is given twice", quote(name));
  }
  return values;
}

std::string nameOfAxis(const std::string& input, int axis) {
  return fmt::format("{}[{}]", input, axis);
}

GivenDimensions::GivenDimensions(const DimensionRanges& given) {
  constexpr int kMostDimensions = 64;
  for (const auto& [name, range] : given) {
    require(range.lowest >= 0 && range.lowest <= range.highest && range.highest <= kMaxElements,
            "--dim: {} cannot run from {} to {}; give the lesser first, and both from 0 to {}",
            quote(name), range.lowest, range.highest, kMaxElements);
    const Symbol symbol{count(varying_), range};
    extents_.emplace(name, Dim(symbol));
    if (range.lowest < range.highest) varying_.push_back({name, symbol});
  }
  require(count(varying_) <= kMostDimensions, "--dim: {} dimensions vary, and the limit is {}",
          varying_.size(), kMostDimensions);
}

std::optional<Dim> GivenDimensions::named(std::string_view name) const {
  const auto found = extents_.find(name);
  return found == extents_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Dim> GivenDimensions::find(const std::string& input, int axis,
                                         const std::string& name) {
  const std::string byAxis = nameOfAxis(input, axis);
  const std::string& offered = name.empty() ? byAxis : name;
  if (!contains(offered_, offered)) offered_.push_back(offered);
  require(name.empty() || !named(name) || !named(byAxis), "--dim: {} is {}; give only one of them",
          quote(byAxis), quote(name));
  const std::string& given = named(byAxis) ? byAxis : offered;
  if (named(given)) used_.push_back(given);
  return named(given);
}

void GivenDimensions::requireAllUsed() const {
  for (const auto& [name, extent] : extents_) {
    if (contains(used_, name)) continue;
    require(
        !offered_.empty(),
        "--dim: the model fixes all its dimensions; export it with a dynamic axis, or leave out {}",
        quote(name));
    fail("--dim: no input has an open dimension {}; {}", quote(name),
         suggestNearest(name, offered_));
  }
}

}  // namespace hone
