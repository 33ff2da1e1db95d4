#include "compiler/support/text.h"
#include "tuner/cli/flags.h"

namespace hone::cli {
namespace {

constexpr int kMany = -1;

struct TvmcFlag {
  std::string_view commands;
  std::string_view names;  ///< Between spaces.
  int values = 1;
  bool isRefused = false;
  std::string_view reason;  ///< For a refusal, what to use instead.
};

constexpr std::string_view kOwnLayout =
    "hone always works channels-last, and keeps the model's layout at its ends";
constexpr std::string_view kOwnTypes =
    "hone chooses the arithmetic of each layer itself; use --max-error or --precision";

constexpr auto kFlags = std::to_array<TvmcFlag>({
    {"hone tune compile run", "-v,--verbose", 0, false, "hone has one level of detail"},
    {"tune compile", "--desired-layout --desired-layout-ops", kMany, false, kOwnLayout},
    {"tune compile", "--mixed-precision", 0, true, kOwnTypes},
    {"tune compile",
     "--mixed-precision-ops --mixed-precision-calculation-type --mixed-precision-acc-type", kMany,
     true, kOwnTypes},
    {"tune", "--enable-autoscheduler", 0, false, "hone has one search, which needs no templates"},
    {"tune", "--include-simple-tasks", 0, false, "every task is tuned"},
    {"tune", "--log-estimated-latency", 0, false,
     "the estimate is always shown, and hone report plots it"},
    {"tune", "--parallel", 1, false, "candidates are built on all cores and timed one at a time"},
    {"tune", "--target-host", 1, false, "a CPU target is its own host"},
    {"tune", "--cache-line-bytes --vector-unit-bytes", 1, false,
     "it follows from the target's mcpu"},
    {"tune",
     "--max-shared-memory-per-block --max-local-memory-per-block --max-threads-per-block "
     "--max-vthread-extent --warp-size",
     1, false, "it describes a GPU"},
    {"tune run", "--rpc-tracker --rpc-key", 1, true,
     "hone needs no tracker; reach a device with --runner \"ssh HOST hone-worker\", or a cluster "
     "with --ray ADDRESS"},
    {"compile",
     "--workspace-pools --workspace-pools-targets --workspace-pools-size-hint-bytes "
     "--workspace-pools-clock-frequency-hz "
     "--workspace-pools-read-bandwidth-bytes-per-cycle "
     "--workspace-pools-write-bandwidth-bytes-per-cycle "
     "--workspace-pools-read-latency-cycles --workspace-pools-write-latency-cycles "
     "--workspace-pools-target-burst-bytes",
     1, true,
     "there is one workspace; with --runtime crt, pass your own memory to hone_NAME_invoke"},
    {"run", "--end-to-end", 0, false, "a run copies nothing, so every time is end to end"},
    {"run", "--config", 1, false, "a package holds all its settings"},
});

}  // namespace

void addTvmcFlags(CLI::App& command) {
  for (const TvmcFlag& flag : kFlags) {
    if (!contains(split(flag.commands, " "), command.get_name())) continue;
    for (const std::string& name : split(flag.names, " ")) {
      const auto react = [&flag, shown = split(name, ",").back()](const auto&) {
        require(!flag.isRefused, "{} is not supported: {}", shown, flag.reason);
        note(fmt::format("{} is ignored: {}", shown, flag.reason));
      };
      CLI::Option* option =
          flag.values == 0 ? command.add_flag_function(name, react)
                           : command.add_option_function<std::vector<std::string>>(name, react);
      if (flag.values == 1) option->allow_extra_args(false);
      option->group("");
    }
  }
}

}  // namespace hone::cli
