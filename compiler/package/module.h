#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "compiler/package/package.h"
#include "compiler/runtime/sites.h"

namespace hone {

std::vector<Shape> shapesOf(const std::vector<Tensor>& tensors);

/// Checks all but the extents that vary, which are the package's own to judge.
void requireInputsOf(const Manifest& manifest, const std::vector<Tensor>& inputs);

/// A compiled model, loaded into this process through its C interface. It serves one caller at a
/// time.
class Module {
 public:
  /// It moves the package's members to where a run needs them, and holds on to them there.
  explicit Module(Package& package);

  const Manifest& manifest() const { return manifest_; }

  /// The results stay valid until the next run. `callSeconds` receives the time of each call.
  const std::vector<Tensor>& run(const std::vector<Tensor>& inputs,
                                 std::vector<double>* callSeconds = nullptr);

  /// Later runs write to these, as long as they have the types of the outputs' buffers.
  void setOutputs(std::vector<Tensor> outputs) { outputs_ = std::move(outputs); }

  /// On the caller's buffers, which it takes on trust. `shapes` may be empty if no input varies.
  void run(const std::vector<Shape>& shapes, const void* const* inputs, void* const* outputs,
           double* callSeconds = nullptr);

  /// Of the next run, with the bound of each extent that depends on data.
  std::vector<Shape> outputShapes(const std::vector<Shape>& shapes);
  /// Of the run that has just ended.
  std::vector<Shape> resultShapes() const;

  void reset();
  void truncate(int64_t length);
  /// The memory of one of the manifest's states, until the next run. Empty if it is out of reach.
  std::span<char> state(int number) const;
  /// Of a package that evaluates recipes.
  hone_site* sites() const;
  /// Goes on where `other` is, which is another build of this model and has no cache.
  void takeStateFrom(const Module& other) const;
  /// Empty if the package has code for one CPU only.
  std::string variant() const;

 private:
  template <class Function>
  Function* findEntry(std::string_view name) const;
  template <class Function>
  Function* entry(std::string_view name) const;
  void* create(Package& package);
  void check(int status) const;
  std::vector<Shape> shapesFrom(const std::function<int(int64_t* const*)>& fill) const;
  std::vector<const int64_t*> pointersTo(const std::vector<Shape>& shapes) const;

  Manifest manifest_;
  std::shared_ptr<void> library_;
  std::shared_ptr<const void> params_;
  std::shared_ptr<void> model_;
  int (*run_)(void*, const void* const*, void* const*, double*) = nullptr;
  int (*runShaped_)(void*, const int64_t* const*, const void* const*, void* const*,
                    double*) = nullptr;
  std::vector<Tensor> outputs_;
  std::vector<Tensor> results_;  ///< What a run has filled of those.
};

}  // namespace hone
