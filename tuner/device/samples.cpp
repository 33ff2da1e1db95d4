#include "tuner/device/samples.h"

#include "compiler/graph/interface.h"
#include "compiler/package/module.h"
#include "compiler/package/npz.h"
#include "compiler/package/sample_files.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

class SampleReader {
 public:
  explicit SampleReader(const IrModule& model)
      : dimensions_(model.ranges.dimensions),
        interface_(interfaceOf(model)),
        remembers_(std::ranges::count(model.states, HONE_DATA, &State::role) > 0) {
    for (const auto& [name, type] : interface_.inputs) types_[name] = type;
  }

  void addStream(const std::vector<std::string>& files, std::vector<Sample>& samples) const {
    for (const std::string& file : files) {
      const std::map<std::string, Tensor> arrays = readSample(file, types_);
      SampleRun run{file};
      for (const NamedType& input : interface_.inputs) run.inputs.push_back(arrays.at(input.name));
      const bool goesOn =
          remembers_ && file != files[0] && follow(samples.back().back().point, run);
      if (!goesOn) {
        run.point = withContext(file, [&] { return pointFor(run, {}); });
        samples.emplace_back();
      }
      samples.back().push_back(std::move(run));
    }
  }

 private:
  Point pointFor(const SampleRun& run, Point fallback) const {
    return pointOf(dimensions_, interface_.inputs, shapesOf(run.inputs), std::move(fallback));
  }

  /// Gives `run` its point, if it suits the state that a run at `before` leaves.
  bool follow(const Point& before, SampleRun& run) const {
    Point held = before;
    for (int id = 0; id < count(held); ++id)
      held[id] = interface_.symbols[id].next.value_or(before[id]).at(before);
    Result<Point> point = attempt([&] { return pointFor(run, held); });
    if (!point) return false;
    run.point = *point;
    for (int id = 0; id < count(held); ++id) {
      if (interface_.symbols[id].next && run.point[id] != held[id]) return false;
    }
    return true;
  }

  const std::vector<Dimension>& dimensions_;
  Interface interface_;
  bool remembers_;
  std::map<std::string, TensorType> types_;
};

}  // namespace

std::vector<Sample> readSamples(const std::string& path, const IrModule& model) {
  const SampleReader reader(model);
  std::vector<Sample> samples;
  for (const std::vector<std::string>& files : sampleStreams(path))
    reader.addStream(files, samples);
  return samples;
}

std::string hashOf(const Sample& sample) {
  std::string hashes;
  for (const SampleRun& run : sample) {
    for (const Tensor& input : run.inputs) hashes += stableHash(input.bytes());
    hashes += print(run.point);
  }
  return stableHash(hashes);
}

std::string hashOf(const std::vector<Sample>& samples) {
  std::string hashes;
  for (const Sample& sample : samples) hashes += hashOf(sample);
  return stableHash(hashes);
}

std::vector<Point> pointsOf(const std::vector<Sample>& samples) {
  std::vector<Point> points;
  for (const Sample& sample : samples)
    std::ranges::transform(sample, std::back_inserter(points), &SampleRun::point);
  return points;
}

}  // namespace hone
