#include "compiler/frontend/open_files.h"

namespace hone {

OpenFiles filesHolding(std::string_view model) {
  const std::shared_ptr<const UnnamedFile> file = UnnamedFile::inMemory();
  file->write(0, model);
  return {{"", file}};
}

std::map<std::string, std::string> copiesOf(const OpenFiles& files) {
  std::map<std::string, std::string> paths;
  for (const auto& [location, file] : files) paths[location] = file->path();
  return paths;
}

}  // namespace hone
