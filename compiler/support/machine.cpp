#include "compiler/support/machine.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>

#include "compiler/runtime/quota.h"

namespace hone {

std::string hostName() {
  if (const char* given = std::getenv("HONE_HOST"); given != nullptr && *given != '\0')
    return given;
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

int64_t usableMemoryBytes() { return hone_usable_memory(); }

int usableCores() { return hone_usable_cores(); }

std::string processorModel() {
  std::ifstream file("/proc/cpuinfo");
  std::string model;
  for (std::string line; std::getline(file, line);) {
    for (const char* key : {"vendor_id", "cpu family", "model\t", "CPU implementer", "CPU part"}) {
      if (line.starts_with(key) && model.find(line + "\n") == std::string::npos)
        model += line + "\n";
    }
  }
  return model;
}

}  // namespace hone
