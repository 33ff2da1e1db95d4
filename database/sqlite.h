#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

struct sqlite3;
struct sqlite3_stmt;

namespace hone {

using SqlValue = std::variant<std::monostate, int64_t, double, std::string>;

class SqlRow {
 public:
  explicit SqlRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t integer(int column) const;
  double real(int column) const;
  std::string text(int column) const;

 private:
  sqlite3_stmt* statement_;
};

/// A SQLite file. Every failure is an Error that names it. Values are bound, never spliced.
class Connection {
 public:
  Connection(std::string path, bool writable);

  const std::string& path() const { return path_; }

  void runScript(const std::string& sql);
  void query(const std::string& sql, const std::vector<SqlValue>& parameters = {},
             const std::function<void(const SqlRow&)>& onRow = {});

  /// The first column of the last row, or 0.
  int64_t queryInteger(const std::string& sql, const std::vector<SqlValue>& parameters = {});

  /// Commits all that `writes` does, or none of it.
  void transaction(const std::function<void()>& writes);

 private:
  void check(int status) const;

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

}  // namespace hone
