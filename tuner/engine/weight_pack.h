#pragma once

#include <map>

#include "compiler/executable/constant_writer.h"
#include "compiler/package/member.h"
#include "compiler/support/json.h"

namespace hone {

/// Constants that several builds of a model read, each known by the hash of its content. Its file
/// is a header, the constants, their index, and the size of that.
class WeightPack {
 public:
  using Index = std::map<std::string, StoredConstant>;

  /// Of those constants of a parameter file.
  WeightPack(const PackageMember& params, const std::vector<StoredConstant>& constants);
  /// Fails if the file is damaged.
  explicit WeightPack(const UnnamedFile& file);

  /// Reads no constant.
  static Index indexOf(const UnnamedFile& file);

  /// It is the same for the same content.
  const std::string& fileName() const { return file_.name(); }
  const Index& index() const { return index_; }
  const char* data() const { return data_.get(); }
  void save(const std::string& path) const;

 private:
  Index index_;
  PackageMember file_{"", std::string()};
  std::shared_ptr<const char> data_;
};

Json constantsAsJson(const std::vector<StoredConstant>& constants);
std::vector<StoredConstant> constantsFromJson(const Json& list);

}  // namespace hone
