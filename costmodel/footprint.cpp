#include "costmodel/footprint.h"

#include <algorithm>
#include <map>

namespace hone {
namespace {

/// Part of a cache is lost to conflicts and to what streams through it.
constexpr double kUsableShare = 0.75;

struct Access {
  int buffer;
  const Index* offset;
};

/// The accesses of one store, and the loops around it that have been closed so far.
struct StoreAccesses {
  std::vector<Access> accesses;
  std::vector<Var> vars;
};

class TrafficModel {
 public:
  struct Summary {
    std::vector<StoreAccesses> stores;
    std::array<double, 2> traffic{};
  };

  TrafficModel(const Kernel& kernel, std::array<double, 2> cacheBytes)
      : kernel_(kernel), cacheBytes_(cacheBytes) {}

  Summary summarize(const Block& block) const {
    Summary all;
    for (const Stmt& stmt : block) {
      Summary part = summarize(stmt);
      std::ranges::move(part.stores, std::back_inserter(all.stores));
      for (const int level : {0, 1}) all.traffic[level] += part.traffic[level];
    }
    return all;
  }

 private:
  Summary summarize(const Stmt& stmt) const {
    Summary summary = summarize(stmt.body);
    if (stmt.kind == Stmt::Kind::Store) {
      StoreAccesses& store = summary.stores.emplace_back();
      store.accesses.push_back({stmt.buffer, &stmt.offset});
      for (const ExprNode* read : loadsOf(stmt.value))
        store.accesses.push_back({read->tensor, read->indices.data()});
      summary.traffic.fill(footprint(summary));
    } else if (stmt.kind == Stmt::Kind::For) {
      // If one iteration fits, the next finds what they share; else each starts afresh.
      const double iteration = footprint(summary);
      for (StoreAccesses& store : summary.stores) store.vars.push_back(stmt.var);
      const double loop = footprint(summary);
      for (const int level : {0, 1}) {
        const bool fits = iteration <= kUsableShare * cacheBytes_[level];
        summary.traffic[level] =
            fits ? loop : summary.traffic[level] * static_cast<double>(stmt.var.extent);
      }
    }
    return summary;
  }

  /// The accesses of one store touch different parts of a buffer; different stores, the same.
  double footprint(const Summary& summary) const {
    std::map<int, double> largest;
    for (const StoreAccesses& store : summary.stores) {
      std::map<int, double> own;
      for (const auto& [id, offset] : store.accesses) {
        const Buffer& buffer = kernel_.buffers[id];
        if (buffer.storage == Buffer::Storage::Stack) continue;
        const int64_t elementBytes = info(buffer.dtype).bytes;
        own[id] +=
            kCacheLineBytes * distinctBlocks(*offset, store.vars, kCacheLineBytes / elementBytes);
        largest[id] = std::max(
            largest[id], std::min(own[id], static_cast<double>(buffer.elements * elementBytes)));
      }
    }
    double total = 0;
    for (const auto& [id, bytes] : largest) total += bytes;
    return total;
  }

  const Kernel& kernel_;
  std::array<double, 2> cacheBytes_;
};

}  // namespace

int64_t averageStride(const Index& offset, Var var) {
  if (const auto stride = offset.stride(var.id)) return std::abs(*stride);
  const auto at = [&](int64_t value) {
    return offset.evaluate([&](int id) { return id == var.id ? value : 0; });
  };
  return std::max<int64_t>(
      std::abs(at(var.extent - 1) - at(0)) / std::max<int64_t>(var.extent - 1, 1), 1);
}

double distinctBlocks(const Index& offset, std::span<const Var> vars, int64_t granule) {
  std::vector<std::pair<int64_t, int64_t>> walks;
  walks.reserve(vars.size());
  for (const Var var : vars) {
    if (const int64_t stride = averageStride(offset, var)) walks.emplace_back(stride, var.extent);
  }
  std::ranges::sort(walks);
  int64_t span = 1;
  double blocks = 1;
  for (const auto& [stride, extent] : walks) {
    // Copies that overlap add only what they stick out by.
    const int64_t longer = span + stride * (extent - 1);
    const double overlapping = blocks * static_cast<double>(longer) / static_cast<double>(span);
    const double apart = blocks * static_cast<double>(extent);
    const double interleaved =
        stride < span && stride > granule
            ? blocks + (apart - blocks) * static_cast<double>(stride) / static_cast<double>(span)
            : apart;
    blocks = std::min(
        {apart, std::max(overlapping, interleaved), static_cast<double>(ceilDiv(longer, granule))});
    span = longer;
  }
  return blocks;
}

std::vector<double> touchedBytes(const Kernel& kernel) {
  std::vector<double> touched(kernel.buffers.size());
  std::vector<Var> vars;
  const auto note = [&](int id, const Index& offset) {
    const Buffer& buffer = kernel.buffers[id];
    const double elements =
        std::min(distinctBlocks(offset, vars, 1), static_cast<double>(buffer.elements));
    touched[id] = std::max(touched[id], elements * info(buffer.dtype).bytes);
  };
  const auto visit = [&](const auto& self, const Block& block) -> void {
    for (const Stmt& stmt : block) {
      if (stmt.kind == Stmt::Kind::Store) {
        note(stmt.buffer, stmt.offset);
        for (const ExprNode* read : loadsOf(stmt.value)) note(read->tensor, read->indices[0]);
      }
      vars.push_back(stmt.kind == Stmt::Kind::For ? stmt.var : Var{-1, 1});
      self(self, stmt.body);
      vars.pop_back();
    }
  };
  for (const Block& phase : kernel.phases) visit(visit, phase);
  return touched;
}

std::array<double, 2> cacheTraffic(const Kernel& kernel, std::array<double, 2> cacheBytes) {
  std::array<double, 2> traffic{};
  for (const Block& phase : kernel.phases) {
    const TrafficModel::Summary summary = TrafficModel(kernel, cacheBytes).summarize(phase);
    for (const int level : {0, 1}) traffic[level] += summary.traffic[level];
  }
  return traffic;
}

}  // namespace hone
