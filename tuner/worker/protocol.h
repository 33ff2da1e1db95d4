#pragma once

#include <cstdint>
#include <string_view>

/// What hone and its worker say to each other over the worker's stdin and stdout. The worker starts
/// with kGreeting and kVersion on a line. Then each request gets one reply. Both are a header
/// followed by `size` bytes; every supported machine is little-endian.
namespace hone::protocol {

constexpr std::string_view kGreeting = "hone-worker protocol ";
constexpr std::string_view kVersion = "2";

enum class Command : uint8_t {
  Describe,     ///< Replies with lines: host, architecture, cores, bytes, features, and the model.
  LimitMemory,  ///< To `number` bytes.
  TellLoad,     ///< Replies with the nanoseconds that timings ran, and waited for a CPU.

  StoreInput,   ///< Sets buffer `number` to the bytes, and makes it read-only.
  StoreOutput,  ///< Sets buffer `number` to the bytes, and restores them before each Check.
  Load,         ///< Replaces the shared library of kernels by the bytes.
  /// A kernel is described by words: threads, shared bytes, private bytes, runs; the number of
  /// arguments, and for each its buffer and whether it starts out of cache; the number of phases,
  /// and for each its symbol and jobs.
  Check,  ///< Runs the described kernel once on dirty scratch; replies with its output.
  Time,   ///< Replies with the seconds of each run, as doubles.

  LoadModel,    ///< The bytes are a package's mod.so.
  StoreParams,  ///< The bytes are its mod.params.
  CreateModel,  ///< Words: the module's name, its calls, its inputs, and the bytes of each output.
  SetInput,     ///< Sets input `number` to the bytes.
  /// Words: samples, runs in each, and whether to time the calls. Replies with doubles: for each
  /// sample the seconds of a run, and then those of the last run's calls if they were timed.
  RunModel,
  GetOutput,  ///< Replies with output `number`.
  /// For a model with ranges. Words: whether to reset it before each run; for each input its rank
  /// and extents; and the bytes of each output.
  SetShapes,
  /// Replies with the extents of all outputs of the last run, as int64. Words: the rank of each.
  GetResultShapes,
  /// Sets the sites of a model that evaluates recipes to the bytes. Unless `number` is 0, it resets
  /// the model's state too.
  BeginSample,
  GetSites,  ///< Replies with the first `number` bytes of its sites.
};

struct Request {
  Command command = Command::Describe;
  uint8_t unused[7] = {};
  int64_t number = 0;
  uint64_t size = 0;
  double seconds = 0;  ///< If above 0, the limit for a Check or a Time.
};

enum class Status : uint8_t {
  Done,
  Overran,  ///< The kernel wrote outside its buffers.
  OutOfMemory,
  Failed,  ///< The worker could not do it; the bytes say why.
  /// After the next three, the worker exits. Without one, it was the connection that failed.
  TimedOut,
  Crashed,  ///< The bytes name the signal.
  Killed,   ///< From outside, as by the system when it is short of memory.
};

struct Reply {
  Status status = Status::Done;
  uint8_t unused[7] = {};
  uint64_t size = 0;
};

}  // namespace hone::protocol
