#include "compiler/codegen/c/runtime_sources.h"

#include <algorithm>

#include "compiler/support/error.h"

namespace hone {

std::string runtimeSource(std::string_view name) {
  const auto found = std::ranges::find(runtimeSources(), name, &SourceFile::name);
  invariant(found != runtimeSources().end(), "a file of the runtime is not embedded");
  return std::string(found->text);
}

}  // namespace hone
