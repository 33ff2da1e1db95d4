#include "database/sqlite.h"

#include <sqlite3.h>
#include <unistd.h>

#include <cmath>

#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "database/locks.h"

namespace hone {
namespace {

/// Short and even sleeps: with SQLite's own, which grow, the longest waiter is the last to get in.
int waitForOtherProcess(void*, int attempts) {
  constexpr int kMicroseconds = 5000;
  constexpr int kPerSecond = 1000000 / kMicroseconds;
  if (attempts == 5 * kPerSecond)
    std::fputs("hone: waiting up to 10 minutes for another process to release a database\n",
               stderr);
  usleep(kMicroseconds);
  return attempts < 600 * kPerSecond ? 1 : 0;
}

const char* adviceFor(int status) {
  switch (status) {
    case SQLITE_NOTADB:
      return "name a database that hone tune wrote";
    case SQLITE_CORRUPT:
      return "restore it from a copy, or tune into a new file";
    case SQLITE_BUSY:
      return "another program holds it; try again when that is done";
    case SQLITE_FULL:
      return "free some space on the disk or in the quota; all that was stored before is kept";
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
  if (const auto* blob = std::get_if<SqlBlob>(&value))
    return sqlite3_bind_blob64(statement, position, blob->bytes.data(), blob->bytes.size(),
                               SQLITE_STATIC);
  return sqlite3_bind_null(statement, position);
}

}  // namespace

int64_t SqlRow::integer(int column) const { return sqlite3_column_int64(statement_, column); }

double SqlRow::real(int column) const {
  const double value = sqlite3_column_double(statement_, column);
  return std::isfinite(value) ? value : 0;
}

std::string SqlRow::text(int column) const {
  const unsigned char* text = sqlite3_column_text(statement_, column);
  if (text == nullptr) return "";
  return {reinterpret_cast<const char*>(text),
          static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

Connection::Connection(std::string name, const std::string& file, int flags)
    : path_(std::move(name)), handle_(nullptr, sqlite3_close_v2) {
  constexpr int kLongestRow = 64 << 20;
  sqlite3* handle = nullptr;
  const int status = sqlite3_open_v2(file.c_str(), &handle, flags | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  check(status);
  sqlite3_busy_handler(handle, waitForOtherProcess, nullptr);
  sqlite3_limit(handle, SQLITE_LIMIT_LENGTH, kLongestRow);
  for (const int feature : {SQLITE_DBCONFIG_ENABLE_TRIGGER, SQLITE_DBCONFIG_ENABLE_VIEW,
                            SQLITE_DBCONFIG_TRUSTED_SCHEMA})
    check(sqlite3_db_config(handle, feature, 0, nullptr));
  runScript("PRAGMA foreign_keys = ON; PRAGMA cell_size_check = ON");
}

// With "./" in front, SQLite gives no special meaning to ":memory:" or "file:". A reader also asks
// for write access, where it can be had, to roll back a killed writer's journal.
Connection::Connection(std::string path, bool writable)
    : Connection(path, path.starts_with('/') ? path : "./" + path,
                 SQLITE_OPEN_READWRITE | (writable ? SQLITE_OPEN_CREATE : 0)) {
  if (!writable) runScript("PRAGMA query_only = ON");
}

Connection Connection::temporary(std::string name) {
  return {std::move(name), "", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE};
}

Connection Connection::temporaryCopy() {
  Connection copy = temporary(path_);
  sqlite3_backup* backup = sqlite3_backup_init(copy.handle_.get(), "main", handle_.get(), "main");
  if (backup == nullptr) throw std::bad_alloc();
  const int status = sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  copy.check(status);
  return copy;
}

void Connection::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
  // SQLite knows a full disk, but takes a quota or a size limit for any failed write.
  const bool isFull = sqlite3_extended_errcode(handle_.get()) == SQLITE_IOERR_WRITE;
  const bool isDamaged =
      status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR;
  fail(isDamaged ? ErrorKind::Damaged : ErrorKind::System, "{}: {}; {}", path_,
       printable(sqlite3_errmsg(handle_.get())), adviceFor(isFull ? SQLITE_FULL : status));
}

void Connection::runScript(const std::string& sql) {
  const auto alone = lockOutOtherThreads();
  check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

void Connection::query(const std::string& sql, const std::vector<SqlValue>& parameters,
                       const std::function<void(const SqlRow&)>& onRow) {
  const auto alone = lockOutOtherThreads();
  // Taken out while it runs, so that `onRow` may run the same text.
  auto idle = idleStatements_.extract(sql);
  sqlite3_stmt* statement = idle ? idle.mapped().release() : nullptr;
  if (statement == nullptr)
    check(sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &statement, nullptr));
  Statement owner(statement, sqlite3_finalize);
  int position = 0;
  for (const SqlValue& value : parameters) check(hone::bind(statement, ++position, value));
  int status = SQLITE_OK;
  while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
    if (onRow) onRow(SqlRow(statement));
  }
  check(status);
  sqlite3_reset(statement);
  sqlite3_clear_bindings(statement);
  idleStatements_.emplace(sql, std::move(owner));
}

int64_t Connection::queryInteger(const std::string& sql, const std::vector<SqlValue>& parameters) {
  int64_t value = 0;
  query(sql, parameters, [&](const SqlRow& row) { value = row.integer(0); });
  return value;
}

int64_t Connection::change(const std::string& sql, const std::vector<SqlValue>& parameters) {
  query(sql, parameters);
  return sqlite3_changes64(handle_.get());
}

void Connection::within(const char* begin, const std::function<void()>& action) {
  const auto alone = lockOutOtherThreads();
  if (sqlite3_get_autocommit(handle_.get()) == 0) return action();
  runScript(begin);
  try {
    action();
    runScript("COMMIT");
  } catch (...) {
    sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

void Connection::transaction(const std::function<void()>& writes) {
  within("BEGIN IMMEDIATE", writes);
}

void Connection::snapshot(const std::function<void()>& reads) { within("BEGIN", reads); }

}  // namespace hone
