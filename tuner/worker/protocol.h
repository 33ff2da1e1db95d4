#pragma once

#include <cstdint>

/// What hone and its worker say to each other over the worker's stdin and stdout. Each request gets
/// one reply. Both are a header followed by `size` bytes, in the byte order of the machine.
namespace hone::protocol {

enum class Command : uint8_t {
  StoreInput,   ///< Sets `buffer` to the bytes, and makes it read-only.
  StoreOutput,  ///< Sets `buffer` to the bytes, and restores them before each Check.
  Load,         ///< Replaces the shared library by the bytes.
  Check,        ///< Runs the described kernel once on dirty scratch; replies with its output.
  Time,         ///< Replies with the seconds of each run, as doubles.
};

/// A kernel is described by words: threads, shared bytes, private bytes, runs; the number of
/// arguments, and for each its buffer and whether it starts out of cache; the number of phases, and
/// for each its symbol and jobs.
struct Request {
  Command command = Command::Load;
  int64_t buffer = 0;
  uint64_t size = 0;
};

enum class Status : uint8_t {
  Done,
  Overran,  ///< The kernel wrote outside its buffers.
  OutOfMemory,
  Failed,  ///< The worker could not do it; the bytes say why.
};

struct Reply {
  Status status = Status::Done;
  uint64_t size = 0;
};

}  // namespace hone::protocol
