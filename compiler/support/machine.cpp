#include "compiler/support/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

namespace hone {
namespace {

bool listsName(const std::string& list, const std::string& name) {
  return ("," + list + ",").find("," + name + ",") != std::string::npos;
}

/// This process's group in the hierarchy of `controller`, or in that of version 2 if it is empty.
std::filesystem::path ownGroup(const std::string& controller) {
  std::ifstream file("/proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(file, number, ':') &&
                                              std::getline(file, controllers, ':') &&
                                              std::getline(file, path);) {
    if (listsName(controllers, controller)) return path;
  }
  return "/";
}

/// The folders of this process's control group and of those above it, whose limits all hold.
std::vector<std::filesystem::path> controlGroups(const std::string& controller) {
  std::vector<std::filesystem::path> folders;
  std::ifstream mounts("/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::string skipped, root, mountPoint, type, options;
    std::istringstream(line) >> skipped >> skipped >> skipped >> root >> mountPoint;
    std::istringstream(line.substr(std::min(line.find(" - "), line.size()))) >> skipped >> type >>
        skipped >> options;
    if (type != "cgroup2" && !(type == "cgroup" && listsName(options, controller))) continue;
    folders.emplace_back(mountPoint);
    for (const auto& part :
         ownGroup(type == "cgroup2" ? "" : controller).lexically_relative(root)) {
      if (part == "..") break;
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

}  // namespace

std::string hostName() {
  if (const char* given = std::getenv("HONE_HOST"); given != nullptr && *given != '\0')
    return given;
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

int64_t usableMemoryBytes() {
  int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  for (const std::filesystem::path& group : controlGroups("memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      int64_t limit = 0;
      if (std::ifstream(group / name) >> limit && limit > 0) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

int usableCores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
  return static_cast<int>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN)));
}

int coresWithinQuota() {
  int64_t cores = usableCores();
  for (const std::filesystem::path& group : controlGroups("cpu")) {
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream(group / "cpu.max") >> quota >> period;
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
    if (quota > 0 && period > 0) cores = std::min(cores, (quota - 1) / period + 1);
  }
  return static_cast<int>(cores);
}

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
