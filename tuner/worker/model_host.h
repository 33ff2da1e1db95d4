#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "tuner/worker/guarded_buffer.h"
#include "tuner/worker/library.h"
#include "tuner/worker/protocol.h"

namespace hone::worker {

/// Runs one package through its C interface.
class ModelHost {
 public:
  void serve(const protocol::Request& request);

 private:
  using Entry = std::function<int(void* const* inputs, void* const* outputs, double* seconds)>;

  Entry entry() const;
  void create(std::istream&& words);
  char* sites() const;
  void beginSample(bool hasState, const std::string& choices) const;
  void setShapes(std::istream&& words);
  void tellResultShapes(std::istream&& words) const;
  void run(std::istream&& words);
  void check(int status) const;

  std::optional<Library> library_;
  std::optional<MemoryFile> params_;
  std::string prefix_;
  std::shared_ptr<void> model_;
  size_t callCount_ = 0;
  size_t inputCount_ = 0;
  std::optional<std::vector<std::vector<int64_t>>> shapes_;  ///< Only for a model with ranges.
  bool resets_ = false;
  std::map<int64_t, GuardedBuffer> inputs_;
  std::deque<GuardedBuffer> outputs_;
};

}  // namespace hone::worker
