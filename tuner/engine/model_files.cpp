#include "tuner/engine/model_files.h"

#include <fcntl.h>

#include <filesystem>
#include <future>

#include "compiler/support/files.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

std::string contentHash(const UnnamedFile& file) {
  constexpr size_t kChunk = 1 << 16;
  std::string hashes;
  for (size_t at = 0, size = file.size(); at < size; at += kChunk)
    hashes += stableHash(file.read(at, kChunk));
  return stableHash(hashes);
}

}  // namespace

ModelFiles::File ModelFiles::opened(const std::string& path,
                                    std::shared_ptr<const UnnamedFile> given) {
  File file{std::filesystem::absolute(path), "", std::move(given)};
  if (!file.original) {
    requireFile(path);
    require(std::filesystem::is_regular_file(path), "{}: not a regular file; save it to one first",
            path);
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) fail(ErrorKind::System, "{}: cannot read: {}", path, systemError());
    file.original = std::make_shared<const UnnamedFile>(descriptor, path);
  }
  file.hash = contentHash(*file.original);
  return file;
}

ModelFiles::ModelFiles(const std::string& path, const OpenFiles& given, const Cache& cache)
    : path_(!given.empty() ? path : std::filesystem::absolute(path).string()),
      files_{{"", opened(path, given.empty() ? nullptr : given.at(""))}},
      folder_(cache, graphHash()) {
  // Without room for a copy, the original serves for as long as it stays unchanged.
  const auto copyOf = [this](const File& file) {
    std::shared_ptr<const UnnamedFile> copy;
    succeeds([&] { copy = keptCopy(file); });
    return copy;
  };
  // Both take long for a large model.
  auto ownCopy = std::async(std::launch::async, copyOf, files_.at(""));
  declaration_ = readDeclaration();
  files_.at("").copy = ownCopy.get();
  Json hashes{graphHash()};
  for (const std::string& location : declaration_.dataLocations) {
    // One that is missing is an error only if a build reads it.
    if (location.empty()) continue;
    if (given.contains(location)) files_[location] = opened(location, given.at(location));
    if (given.empty())
      succeeds([&] { files_[location] = opened(locateDataFile(path_, location)); });
    if (files_.contains(location)) hashes.push_back({location, files_[location].hash});
  }
  if (hashes.size() > 1) folder_ = {cache, stableHash(sealed(hashes))};
  for (auto& [location, file] : files_) {
    if (!location.empty()) file.copy = copyOf(file);
    // No one writes into what was given, so the copy may take its place in memory.
    if (!given.empty() && file.copy && contentHash(*file.copy) == file.hash)
      file.original = file.copy;
  }
}

Declaration ModelFiles::readDeclaration() const {
  if (const std::optional<Json> noted = folder_.recall("declaration"))
    return Declaration::from(*noted);
  Declaration declaration;
  whileUnchanged([&](const OpenFiles& files) {
    const std::unique_ptr<ModelFile> file = openModel(path_, files.at("")->path());
    declaration = withContext(path_, [&] { return Declaration::of(*file); });
  });
  folder_.note("declaration", declaration.asJson());
  return declaration;
}

std::shared_ptr<const UnnamedFile> ModelFiles::keptCopy(const File& file) const {
  const size_t bytes = file.original->size();
  if (static_cast<int64_t>(bytes) > folder_.cache().limit) return nullptr;
  const std::string path = folder_.pathOf(file.hash);
  markUsed(path);
  std::shared_ptr<const UnnamedFile> copy = folder_.open(file.hash);
  if (copy && copy->size() == bytes) return copy;
  copyFile(file.original->path(), path);
  copy = folder_.open(file.hash);
  folder_.cache().trimModels();
  return copy;
}

std::vector<std::string> ModelFiles::paths() const {
  std::vector<std::string> names;
  names.reserve(files_.size());
  for (const auto& [location, file] : files_) names.push_back(file.name);
  return names;
}

void ModelFiles::whileUnchanged(const std::function<void(const OpenFiles&)>& read) const {
  OpenFiles sources;
  for (const auto& [location, file] : files_)
    sources[location] =
        file.copy && contentHash(*file.copy) == file.hash ? file.copy : file.original;
  const auto requireUnchanged = [&] {
    for (const auto& [location, file] : files_) {
      require(sources[location] == file.copy || contentHash(*file.original) == file.hash,
              "{} has changed since the session began; start a new one", file.name);
    }
  };
  requireUnchanged();
  read(sources);
  requireUnchanged();
}

}  // namespace hone
