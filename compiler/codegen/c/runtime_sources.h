#pragma once

#include <span>
#include <string>
#include <string_view>

namespace hone {

struct SourceFile {
  std::string_view name;
  std::string_view text;
};

/// The C files of compiler/runtime, which the build embeds in this program.
std::span<const SourceFile> runtimeSources();
std::string runtimeSource(std::string_view name);

}  // namespace hone
