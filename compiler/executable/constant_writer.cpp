#include "compiler/executable/constant_writer.h"

#include "compiler/runtime/params.h"
#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"

namespace hone {

int64_t ConstantWriter::add(const Tensor& tensor) {
  const std::string_view bytes = tensor.bytes();
  const auto [entry, isNew] = offsets_.try_emplace(stableHash(bytes), size_);
  if (isNew) {
    const int64_t padded = roundUp(std::ssize(bytes), alignment_);
    const size_t at = HONE_PARAMS_HEADER_BYTES + size_;
    file_.write(at, bytes);
    file_.write(at + bytes.size(), std::string(padded - bytes.size(), '\0'));
    if (padded > 0) stored_.push_back({entry->first, size_, std::ssize(bytes)});
    size_ += padded;
    hashes_ += entry->first;
  }
  return entry->second;
}

std::string ConstantWriter::finish() {
  std::string header = "hone params 1 " + stableHash(hashes_ + std::to_string(alignment_));
  header.resize(HONE_PARAMS_HEADER_BYTES, ' ');
  file_.write(0, header);
  return header;
}

uint64_t checksumOfParams(const UnnamedFile& file) {
  uint64_t sum = 0;
  if (hone_params_checksum(file.path().c_str(), &sum) != 0)
    fail(ErrorKind::System, "cannot read a temporary file: {}", systemError());
  return sum;
}

}  // namespace hone
