#pragma once

#include <cstdint>
#include <string>

namespace hone {

/// The user's folder for what can be made again: one folder for kernels, and one for each model
/// that a session has run. Any of it may vanish at any time.
struct Cache {
  /// As HONE_CACHE_DIR and HONE_CACHE_GB say.
  static Cache ofUser();

  /// Makes the folder if it is missing. Fails unless it is the user's own, since it holds code.
  std::string folder(const std::string& name) const;
  std::string kernelFolder() const { return folder("kernels"); }

  /// These delete what was used longest ago, until the rest fits its share of the limit.
  void trimKernels() const;
  void trimModels() const;

  std::string root;
  int64_t limit = 0;  ///< In bytes.
};

/// Changes when the file does. Empty if there is none.
std::string stampOf(const std::string& path);

/// A name for what `content` gives in this build of hone.
std::string cacheKeyOf(std::string_view content);

/// Puts a file of the cache last in the order of deletion.
void markUsed(const std::string& path);

/// `hone` in the folder that an XDG variable names, or else in `underHome`.
std::string userFolder(const char* variable, const char* underHome);

/// Makes the folders that are missing. Only the user can enter the last.
void makePrivateFolder(const std::string& path);

}  // namespace hone
