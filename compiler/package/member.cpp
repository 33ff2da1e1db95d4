#include "compiler/package/member.h"

#include <array>

#include "compiler/runtime/shared_params.h"
#include "compiler/support/error.h"

namespace hone {
namespace {

using FileRef = std::shared_ptr<const UnnamedFile>;

/// No exception may pass through the runtime's C.
struct GuardedReader {
  const PackageMember::Reader& read;
  std::exception_ptr failure;

  static size_t call(void* self, char* into, size_t size) {
    auto& reader = *static_cast<GuardedReader*>(self);
    try {
      return reader.failure ? 0 : reader.read({into, size});
    } catch (...) {
      reader.failure = std::current_exception();
      return 0;
    }
  }
};

}  // namespace

PackageMember::PackageMember(std::string name, size_t size, const Reader& read)
    : name_(std::move(name)) {
  std::array<char, HONE_PARAMS_HEADER_BYTES> header{};
  GuardedReader reader{read};
  hone_mapping copy{};
  const int status =
      size >= header.size() && read(header) == header.size()
          ? hone_share_params(header.data(), size, GuardedReader::call, &reader, &copy)
          : HONE_PARAMS_SHORT;
  content_ = Shared{{copy.data, [copy](const char*) { hone_unmap(copy); }}, size};
  if (reader.failure) std::rethrow_exception(reader.failure);
  require(status != HONE_NO_MEMORY, ErrorKind::System, "there is no memory for the {} bytes of {}",
          size, name_);
  require(status == HONE_OK, ErrorKind::Damaged,
          "{} is damaged or cut short; copy the package again", name_);
}

size_t PackageMember::size() const {
  if (const auto* file = std::get_if<FileRef>(&content_)) return (*file)->size();
  const auto* shared = std::get_if<Shared>(&content_);
  return shared != nullptr ? shared->size : std::get<std::string>(content_).size();
}

std::string PackageMember::read(size_t at, size_t most) const {
  if (const auto* file = std::get_if<FileRef>(&content_)) return (*file)->read(at, most);
  const auto* shared = std::get_if<Shared>(&content_);
  return shared != nullptr ? std::string(shared->data.get() + at, std::min(most, shared->size - at))
                           : std::get<std::string>(content_).substr(at, most);
}

void PackageMember::forEachChunk(const std::function<void(std::string_view)>& visit) const {
  constexpr size_t kChunk = 1 << 20;
  for (size_t at = 0; at < size(); at += kChunk) visit(read(at, kChunk));
}

std::shared_ptr<const char> PackageMember::inSharedMemory() {
  if (!std::holds_alternative<Shared>(content_)) {
    size_t at = 0;
    *this = PackageMember(name_, size(), [&](std::span<char> into) {
      const size_t copied = read(at, into.size()).copy(into.data(), into.size());
      at += copied;
      return copied;
    });
  }
  return std::get<Shared>(content_).data;
}

FileRef PackageMember::inFile(std::shared_ptr<UnnamedFile> (*create)()) {
  if (!std::holds_alternative<FileRef>(content_)) {
    const FileRef file = create();
    forEachChunk([&](std::string_view chunk) { file->write(file->size(), chunk); });
    content_ = file;
  }
  return std::get<FileRef>(content_);
}

}  // namespace hone
