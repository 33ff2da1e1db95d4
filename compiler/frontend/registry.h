#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/frontend/model.h"

namespace hone {

/// The converters of one format, in the families that the operator table shows.
template <class Converters>
struct ConverterRegistry {
  std::vector<std::pair<std::string, Converters>> families;

  const Converters::mapped_type* find(std::string_view name) const {
    for (const auto& [family, converters] : families) {
      if (const auto found = converters.find(name); found != converters.end())
        return &found->second;
    }
    return nullptr;
  }

  /// `remarkOn` gives the text that follows a converter's name.
  std::vector<OperatorFamily> list(const auto& remarkOn) const {
    std::vector<OperatorFamily> listed;
    for (const auto& [family, converters] : families) {
      listed.push_back({family});
      for (const auto& [name, converter] : converters)
        listed.back().operators.push_back(std::string(name) + remarkOn(converter));
    }
    return listed;
  }
};

}  // namespace hone
