#include "tuner/fleet/ray_bridge.h"

#include <array>
#include <cstdlib>

#include "compiler/support/json.h"
#include "compiler/support/text.h"
#include "tuner/device/connection.h"

namespace hone {
namespace {

constexpr const char* kAdvice =
    "--ray needs hone's Python package with its ray extra: run pip install \".[ray]\" in hone's "
    "source, and use that hone or set HONE_PYTHON to that Python";

/// Calls the methods of the Python class RayFleet. A call and its result are a line of JSON each.
class RayBridge : public Fleet {
 public:
  RayBridge(const RayCluster& cluster, const std::function<bool()>& isInterrupted)
      // -P keeps the current folder, where anything may be named hone or ray, off the path.
      : child_({pythonProgram(), "-P", "-m", "hone._ray_bridge"}, Process::Stderr::Inherit),
        isInterrupted_(isInterrupted) {
    call({"connect", cluster.address, cluster.cores, cluster.actorsPerNode});
    isConnected_ = true;
  }

  ~RayBridge() override {
    constexpr double kLeavingSeconds = 5;
    child_.finish(isConnected_ ? kLeavingSeconds : 0);
  }

  void send(int node, const std::string& message) override { call({"send", node, message}); }

  std::optional<FleetEvent> receive(double seconds) override {
    const Json event = call({"receive", seconds});
    if (event.is_null()) return std::nullopt;
    return readingJson([&] { return FleetEvent{event.at(0), event.at(1), event.at(2)}; });
  }

  void dismiss(int node) override {
    if (!isBroken_) call({"dismiss", node});
  }

 private:
  void check(Process::Io io) {
    if (io == Process::Io::Done) return;
    // A call that is quick is let finish, so that the job ends in order.
    constexpr double kGraceSeconds = 1;
    const bool givesUp = isInterrupted_() && secondsSince(callStart_) > kGraceSeconds;
    isBroken_ = givesUp || io == Process::Io::Closed;
    if (givesUp) throw Stopped();
    require(!isBroken_, "{}",
            isConnected_ ? "the connection to Ray ended; check the cluster's head" : kAdvice);
  }

  std::string nextLine() {
    size_t searched = 0;
    while (received_.find('\n', searched) == std::string::npos) {
      searched = received_.size();
      if (!child_.awaitOutput(secondsFromNow(kPollSeconds))) {
        check(Process::Io::TimedOut);
        continue;
      }
      std::array<char, 65536> chunk;
      char* end = chunk.data();
      size_t room = chunk.size();
      const Process::Io io = child_.receiveSome(end, room, Clock::now());
      received_.append(chunk.data(), end);
      if (end == chunk.data()) check(io);
    }
    return std::exchange(received_, {});
  }

  Json call(const Json& request) {
    callStart_ = Clock::now();
    const std::string line = printJson(request) + "\n";
    for (std::string_view rest = line; !rest.empty();)
      check(child_.sendSome(rest, secondsFromNow(kPollSeconds)));
    Json result = parseJson(nextLine());
    if (!result.is_object()) return result;
    isBroken_ = true;
    fail("--ray: {}", printable(result.value("error", "")));
  }

  Process child_;
  std::function<bool()> isInterrupted_;
  std::string received_;
  Clock::time_point callStart_;
  bool isConnected_ = false;
  bool isBroken_ = false;
};

}  // namespace

std::unique_ptr<Fleet> connectToRay(const RayCluster& cluster,
                                    const std::function<bool()>& isInterrupted) {
  return std::make_unique<RayBridge>(cluster, isInterrupted);
}

}  // namespace hone
