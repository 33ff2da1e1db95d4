#include "database/exchange.h"

#include <filesystem>
#include <fstream>

#include "compiler/support/arithmetic.h"
#include "compiler/support/files.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"
#include "database/entry_json.h"
#include "database/schema.h"
#include "database/tvm_logs.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

constexpr const char* kExportMark = "hone_export";
constexpr int kExportVersion = 1;
constexpr size_t kLongestLine = size_t{64} << 20;

bool isRecord(const Entry& entry) {
  return std::holds_alternative<Record>(entry) || std::holds_alternative<Seed>(entry);
}

void putAndCount(const Entry& entry, Database& database, ImportResult& result) {
  const bool added = database.put(entry);
  result.read += isRecord(entry) ? 1 : 0;
  result.added += isRecord(entry) && added ? 1 : 0;
}

/// Calls `visit` with each line that is neither blank nor a comment, or with why it is not JSON,
/// for as long as that returns true.
void forEachLine(const std::string& path, const std::function<bool(Result<Json>)>& visit) {
  std::ifstream file(path, std::ios::binary);
  const auto buffer = std::make_unique_for_overwrite<char[]>(kLongestLine);
  for (bool goesOn = true; goesOn && file.peek() != EOF;) {
    file.getline(buffer.get(), kLongestLine);
    if (file.fail() && !file.bad()) {
      file.clear();
      file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
      goesOn = visit(Error("longer than the limit of 64 MiB"));
      continue;
    }
    const std::string_view line =
        trimmed({buffer.get(), static_cast<size_t>(file.gcount() - (file.eof() ? 0 : 1))});
    if (line.empty() || line.starts_with('#')) continue;
    Result<Json> json = attempt([&] { return parseJson(line); });
    goesOn = json ? visit(std::move(json)) : visit(Error("a torn line, or not JSON"));
  }
  if (file.bad()) fail(ErrorKind::System, "{}: cannot read: {}", path, systemError());
}

bool isExported(const Json& line) { return line.contains(kExportMark) || line.contains("type"); }

bool isLog(const std::string& path) {
  constexpr int kMostStrangeLines = 1000;
  bool known = false;
  int lines = 0;
  forEachLine(path, [&](Result<Json> line) {
    known = line && (isExported(*line) || readTvmRecord(*line));
    if (line && line->contains(kExportMark)) {
      require(line->at(kExportMark) == kExportVersion, "{}: a newer hone wrote it; upgrade hone",
              path);
    }
    return !known && ++lines < kMostStrangeLines;
  });
  return known;
}

class LogImporter {
 public:
  LogImporter(Database& database, ImportResult& result) : database_(database), result_(result) {}

  void run() {
    forEachLine(result_.path, [&](Result<Json> line) {
      const std::string skipped = line ? take(*line) : line.reason();
      if (!skipped.empty()) ++result_.skipped[skipped];
      return true;
    });
    const std::string source = fs::path(result_.path).filename();
    for (const auto& [problem, tiles] : seconds_) {
      double least = HUGE_VAL;
      for (const auto& [tile, seconds] : tiles) least = std::min(least, seconds);
      for (const auto& [tile, seconds] : tiles)
        result_.added += database_.put(Seed{problem, tile, seconds / least, source}) ? 1 : 0;
    }
  }

 private:
  /// Returns why the line is skipped, if it is.
  std::string take(const Json& line) {
    if (isExported(line)) return takeExported(line);
    const std::optional<TvmRecord> record = readTvmRecord(line);
    if (!record) return "not a record of TVM or hone";
    result_.format = record->tuner;
    if (!record->skipped.empty()) return record->skipped;
    ++result_.read;
    double& least = seconds_[record->problem].try_emplace(record->tile, HUGE_VAL).first->second;
    least = std::min(least, record->seconds);
    return "";
  }

  std::string takeExported(const Json& line) {
    result_.format = "JSON Lines";
    if (line.contains(kExportMark)) return "";
    Result<Entry> entry = attempt([&] { return entryFromJson(line); });
    if (!entry) return "a field is missing or mistyped";
    const Record* record = std::get_if<Record>(&*entry);
    if (record != nullptr && !database_.workload(record->workloadKey))
      return "no line before it has its workload";
    putAndCount(*entry, database_, result_);
    return "";
  }

  Database& database_;
  ImportResult& result_;
  std::map<Product, std::map<Product, double>> seconds_;  ///< The least, by problem and tile.
};

/// A file that has been found fit to import.
struct Source {
  ImportResult result;
  std::optional<Database> database;
  bool isLog = false;
};

void addFolder(const std::string& folder, std::vector<Source>& sources) {
  constexpr std::array<std::string_view, 3> kExtensions{".json", ".jsonl", ".log"};
  std::vector<std::string> paths;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file() && contains(kExtensions, entry.path().extension().string()))
      paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  bool any = false;
  for (const std::string& path : paths) {
    requireFile(path);
    Source& source = sources.emplace_back(Source{.result = {path}, .isLog = isLog(path)});
    if (!source.isLog) source.result.skipped["the file is no tuning log"] = 1;
    any = any || source.isLog;
  }
  require(any,
          "{}: there is no tuning log in this folder; name a log or a MetaSchedule work folder",
          folder);
}

std::vector<Source> openSources(const std::vector<std::string>& paths) {
  std::vector<Source> sources;
  for (const std::string& path : paths) {
    if (fs::is_directory(path)) {
      addFolder(path, sources);
      continue;
    }
    requireFile(path);
    require(fs::is_regular_file(path), "{}: not a regular file; save it to one first", path);
    if (isSqliteFile(path)) {
      sources.push_back({{path, "hone"}, Database(path, Database::Mode::Read)});
      continue;
    }
    require(isLog(path),
            "{}: this is neither a hone database or export, nor a log of AutoTVM, Ansor or "
            "MetaSchedule; a log is uncompressed UTF-8, with one JSON record on each line",
            path);
    sources.push_back({.result = {path}, .isLog = true});
  }
  return sources;
}

void copyEntries(Database& from, const Selection& selection, Database& to, ImportResult& result) {
  from.forEach(selection, [&](const Entry& entry) { putAndCount(entry, to, result); });
}

/// An export is for others, and the name of a folder can tell whom a model is for.
Entry withoutPaths(Entry entry) {
  const auto censor = [](std::string& message) {
    if (contains(message, '/')) message = "a cause that names a path";
  };
  std::visit(
      [&](auto& value) {
        if constexpr (requires { value.model; }) value.model = fs::path(value.model).filename();
        if constexpr (requires { value.stopCause; }) censor(value.stopCause);
        if constexpr (requires { value.trial; }) {
          censor(value.trial.detail);
          censor(value.trial.revoked);
          value.trial.id = fingerprintOf(value);
        }
      },
      entry);
  return entry;
}

}  // namespace

std::vector<ImportResult> importFiles(const std::vector<std::string>& sources,
                                      const std::string& destination, const Selection& selection) {
  std::vector<Source> opened = openSources(sources);
  Database database(destination, Database::Mode::Write);
  database.expectManyWrites();
  std::vector<ImportResult> results;
  database.transaction([&] {
    for (Source& source : opened) {
      if (source.isLog) LogImporter(database, source.result).run();
      if (source.database && !fs::equivalent(source.result.path, destination))
        copyEntries(*source.database, selection, database, source.result);
      results.push_back(source.result);
    }
  });
  return results;
}

int64_t exportSnapshot(Database& database, int best, const std::string& path) {
  ImportResult result;
  // SQLite needs a file with a name.
  const TempFolder folder;
  {
    Database snapshot(folder / "snapshot.db", Database::Mode::Write);
    snapshot.transaction([&] {
      database.forEach({.best = best}, [&](const Entry& entry) {
        putAndCount(withoutPaths(entry), snapshot, result);
      });
    });
  }
  copyFile(folder / "snapshot.db", path);
  return result.read;
}

int64_t exportJsonLines(Database& database, int best, const std::string& path) {
  int64_t records = 0;
  replaceFile(path, [&](const std::string& partial) {
    std::ofstream file(partial, std::ios::binary);
    file << printJson({{kExportMark, kExportVersion}}) << '\n';
    database.forEach({.best = best, .sorted = true}, [&](const Entry& entry) {
      file << printJson(toJson(withoutPaths(entry))) << '\n';
      records += isRecord(entry) ? 1 : 0;
    });
    file.close();
    if (!file) fail(ErrorKind::System, "{}: cannot write: {}", path, systemError());
  });
  return records;
}

}  // namespace hone
