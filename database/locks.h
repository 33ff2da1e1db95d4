#pragma once

#include <istream>
#include <mutex>
#include <string>

namespace hone {

/// The mount of the absolute `path`, if locks there bind no other host; else empty. `mounts` is in
/// the format of /proc/mounts.
std::string mountWithoutSharedLocks(std::istream& mounts, const std::string& path);

/// Fails if a writer on another host could not be kept out of `path`.
void requireSharedLocks(const std::string& path);

/// Closing any descriptor of a file drops the locks that SQLite holds on it for other threads. So
/// both using a database and closing such a descriptor need this.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lockOutOtherThreads();

/// Marks a job as running by locking a byte far beyond the end of its database. The system drops
/// the lock however the process ends, so it needs no side file and is never stale.
///
/// It closes a descriptor of the file, so it must not end during a transaction of its own thread.
class JobLocks {
 public:
  JobLocks(const std::string& database, bool writable);
  ~JobLocks();
  JobLocks(const JobLocks&) = delete;
  JobLocks& operator=(const JobLocks&) = delete;

  /// False if another process runs the job.
  bool claim(const std::string& jobId);
  bool isClaimed(const std::string& jobId) const;

 private:
  int file_;
};

}  // namespace hone
