// hone-fuzz ROUNDS FILE... damages each file in seeded ways, and takes it as far as the default
// schedules. Anything but a result or an Error is a finding, and its input is kept.

#include <unistd.h>

#include <cstring>

#include "compiler/frontend/ir_text.h"
#include "compiler/frontend/model.h"
#include "compiler/ops/op.h"
#include "compiler/package/archive.h"
#include "compiler/package/npz.h"
#include "compiler/support/files.h"
#include "compiler/support/random.h"
#include "compiler/support/text.h"
#include "database/exchange.h"
#include "extract/tasks.h"
#include "search/space.h"
#include "tuner/apply/apply_best.h"
#include "tuner/report/html_report.h"

namespace hone {
namespace {

constexpr int kSecondsPerRound = 60;

std::string damage(std::string bytes, Random& random) {
  // Weights fill most of a file, and the structure lies at its ends.
  const auto place = [&] {
    const int offset =
        random.below(random.chance(0.3) ? count(bytes) : std::min(count(bytes), 300));
    return random.chance(0.5) ? offset : count(bytes) - 1 - offset;
  };
  for (int edits = 1 + random.below(3); edits > 0 && !bytes.empty(); --edits) {
    const int at = place();
    const int kind = random.below(20);
    if (kind == 0) {
      bytes.resize(at);
    } else if (kind < 6) {
      const auto number = random.pick<int64_t>(
          {0, -1, -2, 1 << 15, 1 << 30, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN});
      const int first = at - at % random.pick<int>({1, 4});
      std::memcpy(&bytes[first], &number, std::min(random.pick<int>({4, 8}), count(bytes) - first));
    } else {
      bytes[at] = static_cast<char>(kind < 10   ? random.below(256)
                                    : kind < 15 ? random.below(8)
                                                : bytes[at] + random.below(5) - 2);
    }
  }
  return bytes;
}

/// An .npy goes into a sound archive, whose checksum would otherwise stop most damage.
void readArrays(const std::string& path, const std::string& bytes) {
  const std::string zipped = path.ends_with(".npy") ? path + ".npz" : path;
  if (zipped != path) {
    ArchiveWriter archive(zipped, ArchiveFormat::Zip);
    archive.beginFile("x.npy", bytes.size());
    archive.write(bytes);
    archive.finish();
  }
  readNpz(zipped, {{"x", {DType::Float32, {2, 3}}}});
}

void readModel(const std::string& path, const Target& target) {
  const std::unique_ptr<ModelFile> file = openModel(path);
  file->summary();
  for (const Task& task : extractTasks(std::move(*file).import({}).graph, PassContext()))
    SearchSpace(toProgram(*task.function), target).defaultCandidate();
}

/// As far as a build takes what a database says of a function and its schedule.
void readRecords(const std::string& path, const Target& target) {
  const TempFolder folder;
  importFiles({path}, folder / "t.db");
  Database database(folder / "t.db", Database::Mode::Read);
  htmlReport(database);
  for (const StoredTask& stored : database.tasks()) {
    const auto function = std::make_shared<const Graph>(parseFunction(stored.workload.text));
    applyBest({{function, stored.workload}}, target, PassContext(), {&database, 1});
  }
}

void readAny(const std::string& path, const std::string& bytes, const Target& target) {
  if (path.ends_with(".npy") || path.ends_with(".npz")) return readArrays(path, bytes);
  if (path.ends_with(".db") || path.ends_with(".jsonl")) return readRecords(path, target);
  readModel(path, target);
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  using namespace hone;
  const Target target = parseTarget("llvm -num-cores=2");
  const int64_t rounds = argc > 2 ? parseInteger(argv[1]).value_or(0) : 0;
  int64_t read = 0;
  int64_t refused = 0;
  for (int i = 2; i < argc; ++i) {
    const std::string whole = readFile(argv[i]);
    const std::string path =
        std::string(argv[i]).insert(std::string_view(argv[i]).rfind('.'), ".damaged");
    Random random(i);
    for (int64_t round = 0; round < rounds; ++round) {
      const std::string bytes = damage(whole, random);
      writeFile(path, bytes);
      alarm(kSecondsPerRound);

      const bool isRead = static_cast<bool>(attempt([&] {
        readAny(path, bytes, target);
        return true;
      }));
      ++(isRead ? read : refused);
    }
    unlink(path.c_str());
  }
  fmt::print("{} read, {} refused\n", read, refused);
  return rounds > 0 ? 0 : 2;
}
