#include "compiler/package/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <cstring>

#include "compiler/support/error.h"

namespace hone {
namespace {

std::string causeOf(archive* handle) {
  const char* cause = archive_error_string(handle);
  return cause != nullptr ? cause : "unknown cause";
}

/// libarchive converts names to the thread's locale, and the "C" locale has only ASCII.
class Utf8Locale {
 public:
  Utf8Locale() {
    static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    previous_ = uselocale(kUtf8);
  }
  ~Utf8Locale() { uselocale(previous_); }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;

 private:
  locale_t previous_;
};

}  // namespace

ArchiveReader::ArchiveReader(const std::string& path, ArchiveFormat format)
    : archive_(archive_read_new(), archive_read_free), format_(format) {
  if (format == ArchiveFormat::Zip) {
    archive_read_support_format_zip(archive_.get());
  } else {
    archive_read_support_format_tar(archive_.get());
    archive_read_support_filter_gzip(archive_.get());
  }
  constexpr size_t kBlockBytes = 1 << 16;
  if (archive_read_open_filename(archive_.get(), path.c_str(), kBlockBytes) != ARCHIVE_OK) {
    failWithCause();
  }
}

void ArchiveReader::failWithCause() const {
  const bool zip = format_ == ArchiveFormat::Zip;
  fail("not a whole {} archive ({}); write it again with {}", zip ? ".npz" : "tar",
       causeOf(archive_.get()), zip ? "numpy.savez" : "hone compile");
}

bool ArchiveReader::next() {
  const Utf8Locale locale;
  for (archive_entry* entry = nullptr;;) {
    const int status = archive_read_next_header(archive_.get(), &entry);
    if (status == ARCHIVE_EOF) return false;
    if (status < ARCHIVE_WARN) failWithCause();
    if (archive_entry_filetype(entry) != AE_IFREG) continue;
    const char* name = archive_entry_pathname(entry);
    require(name != nullptr, "a name in the archive is not valid UTF-8");
    name_ = name;
    size_ = archive_entry_size(entry);
    return true;
  }
}

size_t ArchiveReader::fill(std::span<char> into) {
  size_t done = 0;
  while (done < into.size()) {
    const la_ssize_t got = archive_read_data(archive_.get(), &into[done], into.size() - done);
    if (got < 0) failWithCause();
    if (got == 0) break;
    done += static_cast<size_t>(got);
  }
  return done;
}

std::string ArchiveReader::read(size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(fill(bytes));
  return bytes;
}

ArchiveWriter::ArchiveWriter(const std::string& path, ArchiveFormat format)
    : archive_(archive_write_new(), archive_write_free) {
  if (format == ArchiveFormat::Zip) {
    archive_write_set_format_zip(archive_.get());
    archive_write_zip_set_compression_store(archive_.get());
  } else {
    archive_write_set_format_pax_restricted(archive_.get());
  }
  check(archive_write_open_filename(archive_.get(), path.c_str()) == ARCHIVE_OK);
}

void ArchiveWriter::check(bool succeeded) const {
  if (succeeded) return;
  fail(ErrorKind::System, "cannot write ({}: {}); check the free space", causeOf(archive_.get()),
       std::strerror(archive_errno(archive_.get())));
}

void ArchiveWriter::beginFile(const std::string& name, size_t size) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size));
  archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
  check(archive_write_header(archive_.get(), entry.get()) == ARCHIVE_OK);
}

void ArchiveWriter::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const la_ssize_t written = archive_write_data(archive_.get(), bytes.data(), bytes.size());
    check(written > 0);
    bytes.remove_prefix(static_cast<size_t>(written));
  }
}

void ArchiveWriter::finish() { check(archive_write_close(archive_.get()) == ARCHIVE_OK); }

}  // namespace hone
