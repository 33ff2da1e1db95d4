// Keeps the weights of a large model in files, so that memory holds only those that are in use.
#pragma once

#include <memory>

namespace hone {

/// Read-only storage with the same bytes. Once a process holds some hundred megabytes of such
/// storage, that is the mapping of an unnamed file. Small storage stays as it is.
std::shared_ptr<void> pageable(const std::shared_ptr<void>& storage, size_t bytes);

/// Gives up the memory of all those mappings. Any thread may go on reading them.
void pageOut();

}  // namespace hone
