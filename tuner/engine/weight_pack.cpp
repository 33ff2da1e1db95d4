#include "tuner/engine/weight_pack.h"

#include <cstring>
#include <deque>

#include "compiler/runtime/params.h"
#include "compiler/support/arithmetic.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "tuner/engine/model_folder.h"

namespace hone {
namespace {

constexpr int64_t kConstantAlignment = 64;
constexpr int64_t kPieceBytes = 1 << 18;

using Pieces = std::deque<std::function<std::string()>>;

/// Holds one piece at a time.
PackageMember::Reader readerOf(Pieces pieces) {
  return [pieces = std::move(pieces), piece = std::string(),
          at = size_t{0}](std::span<char> into) mutable {
    size_t filled = 0;
    while (filled < into.size() && (at < piece.size() || !pieces.empty())) {
      if (at == piece.size()) {
        piece = pieces.front()();
        pieces.pop_front();
        at = 0;
      }
      const size_t copied = piece.copy(into.data() + filled, into.size() - filled, at);
      at += copied;
      filled += copied;
    }
    return filled;
  };
}

template <class File>
void addPieces(Pieces& pieces, const File& file, int64_t start, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += kPieceBytes)
    pieces.emplace_back(
        [=, &file] { return file.read(start + at, std::min(kPieceBytes, bytes - at)); });
}

std::string indexTextOf(const UnnamedFile& file) {
  uint64_t bytes = 0;
  const size_t end = file.size() - sizeof bytes;
  require(file.size() > sizeof bytes, ErrorKind::Damaged, "the weights are cut short");
  std::memcpy(&bytes, file.read(end, sizeof bytes).data(), sizeof bytes);
  require(bytes <= end, ErrorKind::Damaged, "the weights are cut short");
  return file.read(end - bytes, bytes);
}

std::string fileNameFor(const std::string& indexText) { return stableHash(indexText) + ".weights"; }

}  // namespace

Json constantsAsJson(const std::vector<StoredConstant>& constants) {
  Json list = Json::array();
  for (const auto& [hash, offset, bytes] : constants) list.push_back({hash, offset, bytes});
  return list;
}

std::vector<StoredConstant> constantsFromJson(const Json& list) {
  std::vector<StoredConstant> constants;
  for (const Json& entry : list) constants.push_back({entry.at(0), entry.at(1), entry.at(2)});
  return constants;
}

WeightPack::WeightPack(const PackageMember& params, const std::vector<StoredConstant>& constants) {
  Pieces pieces;
  std::vector<StoredConstant> own;
  int64_t size = HONE_PARAMS_HEADER_BYTES;
  for (const auto& [hash, offset, bytes] : constants) {
    index_[hash] = own.emplace_back(StoredConstant{hash, size, bytes});
    const int64_t padded = roundUp(bytes, kConstantAlignment);
    addPieces(pieces, params, HONE_PARAMS_HEADER_BYTES + offset, padded);
    size += padded;
  }
  std::string tail = sealed(constantsAsJson(own));
  const std::string name = fileNameFor(tail);
  const uint64_t indexBytes = tail.size();
  tail.append(reinterpret_cast<const char*>(&indexBytes), sizeof indexBytes);
  pieces.emplace_front([&] { return fmt::format("{:{}}", name, int{HONE_PARAMS_HEADER_BYTES}); });
  pieces.emplace_back([&] { return tail; });
  file_ = {name, size + tail.size(), readerOf(std::move(pieces))};
  data_ = file_.inSharedMemory();
}

WeightPack::WeightPack(const UnnamedFile& file) : index_(indexOf(file)) {
  Pieces pieces;
  addPieces(pieces, file, 0, static_cast<int64_t>(file.size()));
  file_ = {fileNameFor(indexTextOf(file)), file.size(), readerOf(std::move(pieces))};
  data_ = file_.inSharedMemory();
  for (const auto& [hash, constant] : index_) {
    require(constant.offset + constant.bytes <= static_cast<int64_t>(file_.size()) &&
                stableHash({data() + constant.offset, static_cast<size_t>(constant.bytes)}) == hash,
            ErrorKind::Damaged, "the weights are damaged");
  }
}

WeightPack::Index WeightPack::indexOf(const UnnamedFile& file) {
  Index index;
  for (const StoredConstant& constant : constantsFromJson(unsealed(indexTextOf(file))))
    index[constant.hash] = constant;
  return index;
}

void WeightPack::save(const std::string& path) const { writeText(path, {data(), file_.size()}); }

}  // namespace hone
