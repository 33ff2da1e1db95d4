#include "tuner/peak.h"

#include "compiler/codegen/linker.h"

namespace hone {

PeakKernel makePeakKernel(const Target& target) {
  enum : uint8_t { kOutput, kSums };
  const Var job{kFirstLoopVar, target.cores};
  const Var step{kFirstLoopVar + 1, 200000};
  const Var chain{kFirstLoopVar + 2, target.registers * 3 / 4};
  const Var lane{kFirstLoopVar + 3, target.lanes};
  const int64_t sums = chain.extent * lane.extent;
  const Index local = Index(chain) * lane.extent + lane;
  const Index global = Index(job) * sums + local;
  const auto loop = [](LoopKind kind, Var var, Block body) {
    return Stmt{.kind = Stmt::Kind::For, .loop = kind, .var = var, .body = std::move(body)};
  };
  const auto storeAll = [&](int buffer, const Index& offset, const Expr& value) {
    const Stmt store{.buffer = buffer, .offset = offset, .value = value};
    return loop(LoopKind::Unrolled, chain, {loop(LoopKind::Vector, lane, {store})});
  };
  const Expr sum = load(DType::Float32, kSums, {local});
  const Block body{storeAll(kSums, local, load(DType::Float32, kOutput, {global})),
                   loop(LoopKind::Serial, step,
                        {storeAll(kSums, local, sum * floatLiteral(0.75) + floatLiteral(0.5))}),
                   storeAll(kOutput, global, sum)};
  const TensorType output{DType::Float32, {sums * job.extent}};
  const Kernel kernel{
      .buffers = {{"output", output.dtype, output.elements(), Buffer::Storage::Output},
                  {"sums", output.dtype, sums}},
      .phases = {{loop(LoopKind::Parallel, job, body)}}};
  return {{compileKernel(kernel, target, "peak"),
           {{"peak " + print(output), [output] { return Tensor(output); }}},
           target.cores},
          2 * static_cast<double>(output.elements() * step.extent)};
}

double measurePeakFlops(const Target& target, Runner& runner) {
  constexpr int kRuns = 25;
  constexpr double kTimeout = 60;
  const PeakKernel peak = makePeakKernel(target);
  runner.load(linkKernels({&peak.kernel.code}, target));
  return peak.flops / std::ranges::min(runner.time(peak.kernel, kRuns, kTimeout));
}

}  // namespace hone
