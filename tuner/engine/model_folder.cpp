#include "tuner/engine/model_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "compiler/support/files.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"

namespace hone {

std::string sealed(const Json& value) {
  std::string bytes;
  Json::to_cbor(value, bytes);
  return stableHash(bytes) + bytes;
}

Json unsealed(std::string_view bytes) {
  const size_t digits = std::min(stableHash("").size(), bytes.size());
  require(stableHash(bytes.substr(digits)) == bytes.substr(0, digits), ErrorKind::Damaged,
          "a file of the cache is damaged");
  return readingJson([&] { return Json::from_cbor(bytes.substr(digits)); });
}

std::shared_ptr<const UnnamedFile> ModelFolder::open(const std::string& file) const {
  Result<std::string> path = attempt([&] { return pathOf(file); });
  const int descriptor = path ? ::open(path->c_str(), O_RDONLY | O_CLOEXEC) : -1;
  return descriptor < 0 ? nullptr : std::make_shared<const UnnamedFile>(descriptor, *path);
}

std::vector<std::string> ModelFolder::filesEndingIn(const std::string& extension) const {
  namespace fs = std::filesystem;
  std::vector<std::string> files;
  std::error_code gone;
  for (fs::directory_iterator entry(cache_.root + "/" + name_, gone);
       entry != fs::directory_iterator(); entry.increment(gone)) {
    if (entry->path().extension() == extension) files.push_back(entry->path().filename());
  }
  return files;
}

std::optional<Json> ModelFolder::recall(const std::string& key) const {
  Result<Json> value = attempt([&] {
    const std::string path = pathOf(cacheKeyOf(key) + ".note");
    markUsed(path);
    return unsealed(readFile(path));
  });
  return value ? std::optional(std::move(*value)) : std::nullopt;
}

void ModelFolder::note(const std::string& key, const Json& value) const {
  succeeds([&] { writeText(pathOf(cacheKeyOf(key) + ".note"), sealed(value)); });
}

std::shared_ptr<const UnnamedFile> ModelFolder::lock(const std::string& key,
                                                     const std::function<void()>& poll) const {
  constexpr int kMicrosecondsPerTry = 10000;
  Result<std::string> path = attempt([&] { return pathOf(cacheKeyOf(key) + ".lock"); });
  const int descriptor = path ? ::open(path->c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600) : -1;
  if (descriptor < 0) return nullptr;
  auto file = std::make_shared<const UnnamedFile>(descriptor, *path);
  // A forked child does not inherit this kind of lock.
  while (lockf(descriptor, F_TLOCK, 0) != 0 && (errno == EACCES || errno == EAGAIN)) {
    poll();
    usleep(kMicrosecondsPerTry);
  }
  return file;
}

}  // namespace hone
