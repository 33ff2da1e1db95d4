#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace hone {

/// The text for the current `errno`.
std::string systemError();

/// Fails with the cause unless `path` is a readable file.
void requireFile(const std::string& path);

/// Fails with the cause unless a file can be made at `path`, so that long work is not wasted.
void requireWritable(const std::string& path);

std::string readFile(const std::string& path);
void writeFile(const std::string& path, std::string_view bytes);

/// Has `write` fill a file beside `path`, then renames it: a failure keeps the old file whole.
void replaceFile(const std::string& path, const std::function<void(const std::string&)>& write);

/// A private folder that is removed with this object, but not with its copy in a forked child.
class TempFolder {
 public:
  TempFolder();
  ~TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

 private:
  std::string path_;
  int owner_;
};

}  // namespace hone
