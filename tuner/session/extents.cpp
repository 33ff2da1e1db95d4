#include "tuner/session/extents.h"

namespace hone {

Json extentsAsJson(const ImportOptions& options) {
  Json dimensions = Json::object();
  for (const auto& [name, range] : options.dimensions)
    dimensions[name] = {range.lowest, range.highest};
  return {{"dimensions", dimensions},
          {"shapes", options.shapes},
          {"detached", options.detachedAxes},
          {"example", options.example},
          {"max_extent", options.maxExtent.value_or(0)}};
}

ImportOptions extentsFromJson(const Json& json) {
  return readingJson([&] {
    ImportOptions options;
    for (const auto& [name, range] : json.at("dimensions").items())
      options.dimensions[name] = {range.at(0), range.at(1)};
    json.at("shapes").get_to(options.shapes);
    json.at("detached").get_to(options.detachedAxes);
    json.at("example").get_to(options.example);
    if (const int64_t bound = json.at("max_extent"); bound > 0) options.maxExtent = bound;
    return options;
  });
}

}  // namespace hone
