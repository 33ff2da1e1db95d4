#include "tuner/session/outputs.h"

#include <filesystem>

#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "database/schema.h"

namespace hone {

void requireSeparateOutput(const std::string& output, const std::vector<std::string>& inputs) {
  requireWritable(output);
  for (const std::string& input : inputs) {
    std::error_code missing;
    require(output != input && !std::filesystem::equivalent(output, input, missing),
            "{}: this command also uses that file, and would overwrite it; choose another name",
            output);
  }
}

void requireNoDatabase(const std::string& output) {
  require(!isSqliteFile(output),
          "{}: this is a database, and would be overwritten; choose another name", output);
}

}  // namespace hone
