#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

struct sqlite3;
struct sqlite3_stmt;

namespace hone {

struct SqlBlob {
  std::string_view bytes;
};

using SqlValue = std::variant<std::monostate, int64_t, double, std::string, SqlBlob>;

class SqlRow {
 public:
  explicit SqlRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t integer(int column) const;
  double real(int column) const;       ///< 0 for an infinity.
  std::string text(int column) const;  ///< Or the bytes of a blob.

 private:
  sqlite3_stmt* statement_;
};

/// A SQLite file. Every failure is an Error that names it. Values are bound, never spliced. The
/// file's own triggers and views never run.
class Connection {
 public:
  Connection(std::string path, bool writable);

  /// An empty database that ends with this object. Errors call it `name`.
  static Connection temporary(std::string name);
  Connection temporaryCopy();

  const std::string& path() const { return path_; }

  void runScript(const std::string& sql);
  void query(const std::string& sql, const std::vector<SqlValue>& parameters = {},
             const std::function<void(const SqlRow&)>& onRow = {});

  /// The first column of the last row, or 0.
  int64_t queryInteger(const std::string& sql, const std::vector<SqlValue>& parameters = {});

  /// Returns the number of rows that the statement changed.
  int64_t change(const std::string& sql, const std::vector<SqlValue>& parameters);

  /// Commits all that `writes` does, or none of it. Inside another, it is part of that one.
  void transaction(const std::function<void()>& writes);

  /// All that `reads` does sees the file in one state.
  void snapshot(const std::function<void()>& reads);

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  Connection(std::string name, const std::string& file, int flags);
  void check(int status) const;
  void within(const char* begin, const std::function<void()>& action);

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::map<std::string, Statement> idleStatements_;
};

}  // namespace hone
