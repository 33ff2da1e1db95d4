// What a Database does with the corrections of rounded weights.
#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "database/database.h"

namespace hone {
namespace {

/// A part fits a line of an export.
constexpr size_t kLargestPart = size_t{16} << 20;

}  // namespace

bool Database::store(const RoundingPart& part) {
  return connection_.change("INSERT OR IGNORE INTO roundings VALUES (?, ?, ?)",
                            {part.id, part.number, SqlBlob{part.bytes}}) > 0;
}

std::string Database::addRounding(std::string_view corrections) {
  RoundingPart part{stableHash(corrections)};
  transaction([&] {
    // What is there under this id may be damaged.
    connection_.change("DELETE FROM roundings WHERE id = ?", {part.id});
    for (size_t at = 0; at < corrections.size(); at += kLargestPart, ++part.number) {
      part.bytes = corrections.substr(at, kLargestPart);
      store(part);
    }
  });
  return part.id;
}

std::optional<std::string> Database::intactRounding(const std::string& id) {
  std::string bytes;
  connection_.query("SELECT bytes FROM roundings WHERE id = ? ORDER BY part", {id},
                    [&](const SqlRow& row) { bytes += row.text(0); });
  return stableHash(bytes) == id ? std::optional(std::move(bytes)) : std::nullopt;
}

bool Database::hasRounding(const std::string& id) { return intactRounding(id).has_value(); }

std::string Database::rounding(const std::string& id) {
  std::optional<std::string> bytes = intactRounding(id);
  if (!bytes) fail(ErrorKind::Damaged, "{} has lost the rounding of some weights", path());
  return std::move(*bytes);
}

std::set<std::string> Database::roundingsInUse() {
  std::set<std::string> ids;
  for (const ParetoFront& front : fronts()) {
    for (const ParetoPoint& point : front.points) {
      for (const auto& [site, id] : front.roundingsOf(point)) ids.insert(id);
    }
  }
  return ids;
}

}  // namespace hone
