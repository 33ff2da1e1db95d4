#pragma once

#include <array>
#include <optional>

#include "compiler/graph/graph.h"
#include "compiler/graph/ranges.h"
#include "compiler/target/setting.h"

namespace hone {

/// Code that has been generated already.
struct RuntimeModule {
  struct Type {
    std::string_view key;
    bool isBinarySerializable = false;  ///< Its bytes mean the same to any process that reads them.
    bool isDsoExportable = false;       ///< It can be compiled or linked into a shared library.
    bool isRunnable = false;            ///< It is machine code.
  };

  static constexpr Type kCSource{"c", true, true, false};
  /// As in TVM. These objects hold one machine's code, and nothing in them says which.
  static constexpr Type kLlvm{"llvm", false, true, true};

  /// The name of the module that holds hone's own kernels, which every build makes anew.
  static constexpr std::string_view kHost = "host";

  std::string name;
  Type type;
  std::string bytes;
};

/// A graph, how it is to be executed, and the code behind its external calls.
struct IrModule {
  Graph graph;
  std::optional<Setting> executor;
  std::optional<Setting> runtime;
  std::vector<RuntimeModule> modules;
  Ranges ranges;
  std::vector<State> states;
  /// TVM's entry points take the names of a TFLite model's outputs, and number all others.
  bool namesOutputs = false;
  /// Each tracer of one Python function names and orders its ports anew, so keys ignore both.
  bool isTraced = false;
};

enum class Metadata : uint8_t {
  Omitted,  ///< For reading only.
  Whole,    ///< A module that is not serializable becomes a placeholder.
  Strict,   ///< A module that is not serializable is an Error.
};

constexpr std::string_view kIrMark = "#[hone-ir 1]";
/// What the line of a state starts with, by its role.
constexpr std::array<std::string_view, 3> kStateWords{"state", "count", "seed"};
constexpr std::string_view kPlaceholder = "<not serializable, so this text cannot be parsed back>";

/// docs/ir.md has the grammar.
std::string print(const IrModule& module, Metadata metadata = Metadata::Whole);

}  // namespace hone
