#include "compiler/target/registry.h"

#include <array>

namespace hone {
namespace {

using enum Attribute::Type;

constexpr std::string_view kLabel = "it only picked TVM's schedule templates";
constexpr std::string_view kOwnMath = "hone fixes its floating-point rules; see docs/models.md";
constexpr std::string_view kOwnLlvm = "hone sets LLVM's options itself; leave it out";
constexpr std::string_view kOwnAbi = "the triple decides the ABI; for 32-bit Arm use --target c";

constexpr auto kCommon = std::to_array<Attribute>({
    {"keys", Ignored, kLabel},
    {"device", Ignored, kLabel},
    {"model", Ignored, kLabel},
    {"tag", Ignored, "it is only a label"},
    {"from_device", Ignored, "what is not given is taken from this machine anyway"},
    {"libs", Refused, "hone generates every kernel, and calls no BLAS; leave it out"},
    {"host", Refused, "the target is its own host; leave it out"},
    {"target_device_type", Refused, "hone compiles for CPUs only; leave it out"},
});

constexpr auto kLlvm = std::to_array<Attribute>({
    {"mtriple", Text, "Architecture and system, such as aarch64-linux-gnu"},
    {"mcpu", Text, "Processor, by LLVM's name for it"},
    {"mattr", List, "Features to add or remove, such as +avx2,-fma"},
    {"num-cores", Count, "Threads that the model will run on"},
    {"variants", List, "Further CPUs to add code for, such as x86-64-v3,x86-64-v4,native"},
    {"l1-cache-bytes", Count, "First-level data cache of a core"},
    {"l2-cache-bytes", Count, "Second-level cache of a core"},
    {"mfloat-abi", Refused, kOwnAbi},
    {"mabi", Refused, kOwnAbi},
    {"opt-level", Refused, kOwnLlvm},
    {"cl-opt", Refused, kOwnLlvm},
    {"jit", Refused, kOwnLlvm},
    {"fast-math", Refused, kOwnMath},
    {"fast-math-nnan", Refused, kOwnMath},
    {"fast-math-ninf", Refused, kOwnMath},
    {"fast-math-nsz", Refused, kOwnMath},
    {"fast-math-arcp", Refused, kOwnMath},
    {"fast-math-contract", Refused, kOwnMath},
    {"fast-math-reassoc", Refused, kOwnMath},
});

constexpr auto kC = std::to_array<Attribute>({
    {"mcpu", Text, "Processor to schedule for, such as cortex-m55; any by default"},
    {"march", Text, "Architecture to schedule for, where mcpu is not given"},
    {"num-cores", Count, "Threads that the model will run on", "1"},
    {"workspace-byte-alignment", Alignment, "Of tensors in the workspace"},
    {"constants-byte-alignment", Alignment, "Of constants"},
});

constexpr auto kCmsisNn = std::to_array<Attribute>({
    {"mcpu", Text, "Processor that scratch buffers are sized for; by default the target's"},
    {"mattr", List, "+nomve or +nodsp, if the library is built without that extension"},
    {"debug_last_error", Refused, "the entry point returns CMSIS-NN's status instead"},
});

constexpr auto kGraph = std::to_array<Attribute>({
    {"link-params", Flag, "Put the constants in the code", "0"},
});

constexpr auto kAot = std::to_array<Attribute>({
    {"link-params", Flag, "Put the constants in the code", "1"},
    {"unpacked-api", Flag, "Pass plain pointers instead of DLTensors", "0"},
    {"interface-api", Text, "The form of tvmgen_NAME_run", "packed", "packed c"},
    {"workspace-byte-alignment", Alignment, "Of tensors in the workspace"},
    {"constant-byte-alignment", Alignment, "Of constants"},
});

constexpr auto kCpp = std::to_array<Attribute>({
    {"system-lib", Refused, "there is no TVM runtime to register with; use --runtime crt"},
});

constexpr auto kCrt = std::to_array<Attribute>({
    {"system-lib", Flag, "Also define TVMSystemLibEntryPoint", "0"},
});

constexpr auto kKinds = std::to_array<Kind>({
    {Kind::Role::Target, "llvm", "", kLlvm},
    {Kind::Role::Target, "c", "", kC},
    {Kind::Role::Codegen, "cmsis-nn", "cmsisnn", kCmsisNn},
    {Kind::Role::Executor, "graph", "", kGraph},
    {Kind::Role::Executor, "aot", "", kAot},
    {Kind::Role::Runtime, "cpp", "", kCpp},
    {Kind::Role::Runtime, "crt", "c", kCrt},
});

}  // namespace

std::span<const Kind> registeredKinds() { return kKinds; }

std::span<const Attribute> commonTargetAttributes() { return kCommon; }

}  // namespace hone
