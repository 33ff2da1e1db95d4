#include "tuner/engine/build_process.h"

#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "compiler/support/files.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr std::array<std::string_view, 4> kCodeMembers{"mod.so", "mod.h", "mod.json", "report"};

void removeFolder(const std::string& folder) {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

/// The end of its input means that the session's process has died.
void endWithParent(const std::string& tempFolder) {
  std::thread([tempFolder] {
    for (char byte = 0; read(STDIN_FILENO, &byte, 1) != 0 && errno == EINTR;) {
    }
    removeFolder(tempFolder);
    _exit(1);
  }).detach();
}

}  // namespace

ListedPackage buildInProcess(const BuildOrder& order, const OpenFiles& files,
                             const Caller& caller) {
  constexpr double kPollSeconds = 0.02;
  const TempFolder folder;
  const std::shared_ptr<const UnnamedFile> message = UnnamedFile::inMemory();
  const std::shared_ptr<const UnnamedFile> code = UnnamedFile::inMemory();
  const std::shared_ptr<const UnnamedFile> params = UnnamedFile::inTempFolder();
  std::vector inherited{message->descriptor(), code->descriptor(), params->descriptor()};
  Json descriptors = Json::object();
  for (const auto& [location, file] : files)
    descriptors[location] = inherited.emplace_back(file->descriptor());
  message->write(0, sealed({{"order", order.asJson()},
                            {"files", descriptors},
                            {"code", code->path()},
                            {"params", params->descriptor()},
                            {"folder", folder.path()}}));
  Process process({ownProgram("hone"), std::string(kBuildProcessWord), message->path()},
                  Process::Stderr::Capture, "", Process::Terminal::Detached, inherited);
  while (!process.awaitOutput(secondsFromNow(kPollSeconds))) caller.poll();
  const std::string output = process.receiveUntilClosed();
  const std::string failure = process.wait();
  require(failure.empty(), ErrorKind::System, "{} ({})", trimmed(output), failure);

  Package package = readMembers(code->path(), kCodeMembers);
  const Json report = unsealed(package["report"].read());
  package.members.back() = {"mod.params", params};
  for (const std::string warning : report.at("warnings")) caller.listener.onWarning(warning);
  for (const std::string note : report.at("notes")) caller.listener.onNote(note);
  return {std::move(package), constantsFromJson(report.at("constants"))};
}

void serveBuildOrder(const std::string& orderPath) {
  constexpr int kLowestPriority = 19;
  setpriority(PRIO_PROCESS, 0, kLowestPriority);
  const Json message = unsealed(readFile(orderPath));
  const std::string folder = message.at("folder");
  setenv("TMPDIR", folder.c_str(), 1);
  endWithParent(folder);
  OpenFiles files;
  for (const auto& [location, descriptor] : message.at("files").items())
    files[location] = std::make_shared<const UnnamedFile>(descriptor.get<int>(), "the model");
  Json report{{"warnings", Json::array()}, {"notes", Json::array()}};
  const Caller caller{{[&](const std::string& text) { report["warnings"].push_back(text); },
                       [&](const std::string& text) { report["notes"].push_back(text); }}};
  const BuildOrder order = BuildOrder::from(message.at("order"));
  // The session has heard what an import has to say.
  auto [package, constants] = order.build(files, order.open(files, order.extents, {}), caller);
  report["constants"] = constantsAsJson(constants);

  const UnnamedFile params(message.at("params"), "TMPDIR");
  package["mod.params"].forEachChunk(
      [&](std::string_view chunk) { params.write(params.size(), chunk); });
  package.drop("mod.params");
  package.members.emplace_back("report", sealed(report));
  writeMembers(package, message.at("code"));
  removeFolder(folder);
}

}  // namespace hone
