#include "compiler/support/base64.h"

#include <llvm/Support/Base64.h>

#include "compiler/support/error.h"

namespace hone {

std::string toBase64(std::string_view bytes) { return llvm::encodeBase64(bytes); }

std::string fromBase64(std::string_view text) {
  std::vector<char> bytes;
  if (llvm::Error error = llvm::decodeBase64(text, bytes))
    fail("{}", llvm::toString(std::move(error)));
  return {bytes.begin(), bytes.end()};
}

}  // namespace hone
