#pragma once

#include "compiler/frontend/open_files.h"
#include "tuner/engine/declaration.h"
#include "tuner/engine/model_folder.h"

namespace hone {

/// A model's own file and its data files, as they were when a session began. They are known by
/// their content, and a copy in the cache keeps that when a file is written into.
class ModelFiles {
 public:
  /// If any files are `given`, `path` is only a name. No one may write into those.
  ModelFiles(const std::string& path, const OpenFiles& given, const Cache& cache);

  const std::string& path() const { return path_; }
  /// Of the files that it was read from.
  std::vector<std::string> paths() const;
  const std::string& graphHash() const { return files_.at("").hash; }
  const Declaration& declaration() const { return declaration_; }
  const ModelFolder& folder() const { return folder_; }

  /// Fails unless the files still have that content, before `read` and after it.
  void whileUnchanged(const std::function<void(const OpenFiles&)>& read) const;

 private:
  struct File {
    std::string name;
    std::string hash;
    std::shared_ptr<const UnnamedFile> original;
    std::shared_ptr<const UnnamedFile> copy;
  };

  static File opened(const std::string& path, std::shared_ptr<const UnnamedFile> given = nullptr);
  Declaration readDeclaration() const;
  std::shared_ptr<const UnnamedFile> keptCopy(const File& file) const;

  std::string path_;
  std::map<std::string, File> files_;
  ModelFolder folder_;
  Declaration declaration_;
};

}  // namespace hone
