#pragma once

#include <string>

namespace hone {

/// While it lives, an extracted parameter file is one file with all equal ones that this user's
/// processes have extracted. So they share one copy in memory, and yet none depends on a package
/// that someone may overwrite.
class SharedParams {
 public:
  /// `path` is in a temporary folder, and has been verified against `checksum`.
  SharedParams(std::string path, const std::string& checksum);
  ~SharedParams();
  SharedParams(const SharedParams&) = delete;
  SharedParams& operator=(const SharedParams&) = delete;

 private:
  std::string path_;
  std::string commonPath_;  ///< A further link to it, by which the others find it.
};

}  // namespace hone
