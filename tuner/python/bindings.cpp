#include "tuner/python/bindings.h"

#include <fcntl.h>

#include "compiler/support/files.h"

namespace hone::v1 {
namespace {

CustomOperator asOperator(const Definition& definition) {
  return [definition](const CustomNode& node) {
    std::vector<std::optional<std::pair<std::string, Shape>>> types(node.inputs.size());
    for (int i = 0; i < count(types); ++i) {
      if (const std::optional<TensorType>& type = node.inputs[i])
        types[i].emplace(info(type->dtype).name, type->shape);
    }
    const auto [text, refusal] = definition(types, node.attributes);
    if (!refusal.empty()) throw Error(refusal);
    return text;
  };
}

}  // namespace

std::string pathFrom(const nb::bytes& path) {
  std::string text(path.c_str(), path.size());
  require(text.find('\0') == std::string::npos, "a path cannot hold a null byte");
  return text;
}

OpenFiles filesFrom(const std::optional<Content>& content) {
  if (!content) return {};
  OpenFiles files = filesHolding({content->first.c_str(), content->first.size()});
  for (const auto& [location, descriptor] : content->second) {
    const int own = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (own < 0) fail(ErrorKind::System, "cannot keep the weights open: {}", systemError());
    files[location] = std::make_shared<const UnnamedFile>(own, location);
  }
  return files;
}

const Hooks& pythonHooks() {
  const auto logAt = [](const char* level) {
    return [level](const std::string& text) {
      const nb::gil_scoped_acquire lock;
      nb::module_::import_("logging").attr("getLogger")("hone").attr(level)("%s", decoded(text));
    };
  };
  static const Hooks kHooks{logAt("warning"), logAt("info"), [] {
                              const nb::gil_scoped_acquire lock;
                              if (PyErr_CheckSignals() != 0) throw nb::python_error();
                            }};
  return kHooks;
}

CustomOperators operatorsFrom(const Definitions& definitions) {
  CustomOperators custom;
  for (const auto& [type, definition] : definitions) custom[type] = asOperator(definition);
  return custom;
}

std::map<std::string, Range> rangesFrom(const RangePairs& pairs) {
  std::map<std::string, Range> ranges;
  for (const auto& [name, range] : pairs) ranges[name] = {range.first, range.second};
  return ranges;
}

}  // namespace hone::v1
