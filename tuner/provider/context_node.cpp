#include "tuner/provider/context_node.h"

#include <filesystem>

#include "compiler/frontend/model.h"
#include "compiler/support/files.h"

namespace hone::provider {
namespace {

constexpr const char* kContextType = "EPContext";
constexpr const char* kContextDomain = "com.microsoft";
constexpr const char* kPayload = "ep_cache_context";
constexpr const char* kEmbedMode = "embed_mode";
constexpr const char* kSource = "source";

template <class Value>
Value attributeOf(const Ort::ConstNode& node, const char* name, Value otherwise) {
  Ort::ConstOpAttr attribute;
  if (node.GetAttributeByName(name, attribute).IsOK() && attribute != nullptr)
    Ort::ThrowOnError(attribute.GetValue(otherwise));
  return otherwise;
}

}  // namespace

bool isOwnContextNode(const Ort::ConstNode& node) {
  return node.GetOperatorType() == kContextType && node.GetDomain() == kContextDomain &&
         attributeOf<std::string>(node, kSource, "") == kName;
}

v1::Engine engineOfContextNode(const Ort::ConstNode& node, const std::string& modelPath) {
  const auto payload = attributeOf<std::string>(node, kPayload, "");
  const bool isEmbedded = attributeOf<int64_t>(node, kEmbedMode, 1) != 0;
  require(isEmbedded || !modelPath.empty(),
          "the EPContext model names a package beside it; open it by its path, or set {}",
          "ep.context_file_path");
  const OpenFiles embedded = isEmbedded ? filesHolding(payload) : OpenFiles();
  const std::string path =
      isEmbedded ? embedded.at("")->path() : locateDataFile(modelPath, payload);
  require(isPackage(path), ErrorKind::Damaged,
          "the EPContext model holds no package; write it again");
  return v1::unstartedEngine(path, {}, {}, {});
}

Ort::Node contextNodeOf(const Part& part, const Ort::ConstNode& fused, int number,
                        const std::string& modelPath, const Options& options,
                        const Caller& caller) {
  std::string payload;
  if (options.embedsContext) {
    const std::shared_ptr<const UnnamedFile> file = UnnamedFile::inTempFolder();
    writeMembers(part.engine().packageToShip(caller), file->path());
    require(file->size() <= INT32_MAX,
            "a package of over 2 GB cannot be embedded; set ep.context_embed_mode to 0");
    payload = file->read(0, file->size());
  } else {
    const std::filesystem::path model =
        options.contextPath.empty() ? modelPath : options.contextPath;
    require(!model.empty(),
            "the package has no folder to go to; set ep.context_file_path, or "
            "ep.context_embed_mode to 1");
    payload = fmt::format("{}.hone{}.tar", model.stem().string(), number);
    part.engine().save(model.parent_path() / payload, caller);
  }
  const int64_t embedMode = options.embedsContext ? 1 : 0;
  std::vector<Ort::OpAttr> attributes;
  attributes.emplace_back(kPayload, payload.data(), count(payload), ORT_OP_ATTR_STRING);
  attributes.emplace_back(kEmbedMode, &embedMode, 1, ORT_OP_ATTR_INT);
  attributes.emplace_back(kSource, kName, count(std::string_view(kName)), ORT_OP_ATTR_STRING);
  return {kContextType,
          kContextDomain,
          fused.GetName(),
          namesOf(fused.GetInputs()),
          namesOf(fused.GetOutputs()),
          attributes};
}

}  // namespace hone::provider
