#include "database/sqlite.h"

#include <sqlite3.h>

#include "compiler/support/error.h"

namespace hone {
namespace {

constexpr int kBusyMilliseconds = 60000;

const char* adviceFor(int status) {
  switch (status) {
    case SQLITE_NOTADB:
      return "name a database that hone tune wrote";
    case SQLITE_CORRUPT:
      return "restore it from a copy, or tune into a new file";
    case SQLITE_BUSY:
      return "another program holds it; try again when that is done";
    case SQLITE_FULL:
      return "free some space; the trials so far are kept";
    case SQLITE_ERROR:
      return "its tables are not hone's; restore it from a copy";
    default:
      return "check the permissions and free space of the file and its folder";
  }
}

int bind(sqlite3_stmt* statement, int position, const SqlValue& value) {
  if (const auto* integer = std::get_if<int64_t>(&value))
    return sqlite3_bind_int64(statement, position, *integer);
  if (const auto* real = std::get_if<double>(&value))
    return sqlite3_bind_double(statement, position, *real);
  if (const auto* text = std::get_if<std::string>(&value)) {
    return sqlite3_bind_text64(statement, position, text->data(), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  return sqlite3_bind_null(statement, position);
}

}  // namespace

int64_t SqlRow::integer(int column) const { return sqlite3_column_int64(statement_, column); }

double SqlRow::real(int column) const { return sqlite3_column_double(statement_, column); }

std::string SqlRow::text(int column) const {
  const unsigned char* text = sqlite3_column_text(statement_, column);
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

Connection::Connection(std::string path, bool writable)
    : path_(std::move(path)), handle_(nullptr, sqlite3_close) {
  // With "./" in front, SQLite gives no special meaning to ":memory:" or "file:".
  const std::string file = path_.starts_with('/') ? path_ : "./" + path_;
  sqlite3* handle = nullptr;
  // A reader also asks for write access, where it can be had, to roll back a killed writer's
  // journal.
  const int status = sqlite3_open_v2(
      file.c_str(), &handle, SQLITE_OPEN_READWRITE | (writable ? SQLITE_OPEN_CREATE : 0), nullptr);
  handle_.reset(handle);
  check(status);
  sqlite3_busy_timeout(handle, kBusyMilliseconds);
  runScript("PRAGMA trusted_schema = OFF; PRAGMA foreign_keys = ON");
  if (!writable) runScript("PRAGMA query_only = ON");
}

void Connection::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
  fail("{}: {}; {}", path_, sqlite3_errmsg(handle_.get()), adviceFor(status));
}

void Connection::runScript(const std::string& sql) {
  check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

void Connection::query(const std::string& sql, const std::vector<SqlValue>& parameters,
                       const std::function<void(const SqlRow&)>& onRow) {
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &statement, nullptr));
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  int position = 0;
  for (const SqlValue& value : parameters) check(hone::bind(statement, ++position, value));
  int status = SQLITE_OK;
  while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
    if (onRow) onRow(SqlRow(statement));
  }
  check(status);
}

int64_t Connection::queryInteger(const std::string& sql, const std::vector<SqlValue>& parameters) {
  int64_t value = 0;
  query(sql, parameters, [&](const SqlRow& row) { value = row.integer(0); });
  return value;
}

void Connection::transaction(const std::function<void()>& writes) {
  runScript("BEGIN IMMEDIATE");
  try {
    writes();
    runScript("COMMIT");
  } catch (...) {
    sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

}  // namespace hone
