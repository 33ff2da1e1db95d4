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
/// An error has `name` in place of the path, if there is one.
void writeFile(const std::string& path, std::string_view bytes, const std::string& name = "");

/// Has `write` fill a new file, which then takes the place and the permissions of the old one. A
/// failure keeps that whole.
void replaceFile(const std::string& path, const std::function<void(const std::string&)>& write);
/// The same, with `text` as all its content.
void writeText(const std::string& path, std::string_view text);
/// The same, with the content of `source`.
void copyFile(const std::string& source, const std::string& path);

/// A private folder that is removed with this object, but not with its copy in a forked child. It
/// outlives a killed process, so weights go into an UnnamedFile instead.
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
