#include "compiler/package/package.h"

#include <array>
#include <filesystem>
#include <fstream>

#include "compiler/package/archive.h"
#include "compiler/runtime/params.h"
#include "compiler/support/error.h"
#include "compiler/support/files.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr std::array<std::string_view, 4> kMembers{"mod.so", "mod.h", "mod.json", "mod.params"};

PackageMember readMember(ArchiveReader& archive, std::string name) {
  constexpr size_t kChunkBytes = 1 << 20;
  if (name == "mod.params")
    return {std::move(name), archive.size(), std::bind_front(&ArchiveReader::fill, &archive)};
  std::string bytes;
  for (std::string chunk; !(chunk = archive.read(kChunkBytes)).empty();) bytes += chunk;
  return {std::move(name), std::move(bytes)};
}

std::string checksumOf(PackageMember& params) {
  const char* data = params.inSharedMemory().get();
  return fmt::format("{:016x}", hone_params_sum(data, data + HONE_PARAMS_HEADER_BYTES,
                                                params.size() - HONE_PARAMS_HEADER_BYTES));
}

}  // namespace

PackageMember& Package::operator[](std::string_view name) {
  const auto found = std::ranges::find(members, name, &PackageMember::name);
  require(found != members.end(), "there is no {} in it; make a package with hone compile", name);
  return *found;
}

void Package::drop(std::string_view name) {
  std::erase_if(members, [&](const PackageMember& one) { return one.name() == name; });
}

PackageMember& Package::library() {
  PackageMember& library = (*this)["mod.so"];
  require(stableHash(library.read()) == manifest.libraryHash, ErrorKind::Damaged,
          "mod.so is damaged or from another package; compile the model again");
  return library;
}

bool isPackage(const std::string& path) {
  constexpr std::streamoff kMagicAt = 257;
  if (!std::filesystem::is_regular_file(path)) return false;
  std::string magic(5, '\0');
  std::ifstream(path, std::ios::binary).seekg(kMagicAt).read(magic.data(), std::ssize(magic));
  return magic == "ustar";
}

void writeMembers(const Package& package, const std::string& path) {
  ArchiveWriter archive(path, ArchiveFormat::Tar);
  for (const PackageMember& member : package.members) {
    archive.beginFile(member.name(), member.size());
    member.forEachChunk(std::bind_front(&ArchiveWriter::write, &archive));
  }
  archive.finish();
}

void writePackage(const Package& package, const std::string& path) {
  replaceFile(path, [&](const std::string& partial) {
    withContext(path, [&] { writeMembers(package, partial); });
  });
}

Package readMembers(const std::string& path, std::span<const std::string_view> names) {
  Package package;
  for (ArchiveReader archive(path, ArchiveFormat::Tar); archive.next();) {
    const std::string name = archive.name().substr(archive.name().starts_with("./") ? 2 : 0);
    if (!contains(names, name)) continue;
    // As tar does, a later file takes the place of an earlier one.
    std::erase_if(package.members, [&](const PackageMember& one) { return one.name() == name; });
    package.members.push_back(readMember(archive, name));
  }
  package.manifest = parseManifest(package["mod.json"].read());
  return package;
}

Package readPackage(const std::string& path) {
  requireFile(path);
  return withContext(path, [&] {
    Package package = readMembers(path, kMembers);
    const Manifest& manifest = package.manifest;
    require(!manifest.libraryHash.empty(),
            "this Model Library Format archive holds code to build into firmware; to run the model "
            "here, compile it for this machine with -f so");
    for (const std::string_view member : kMembers) package[member];
    require(manifest.paramsChecksum.empty() ||
                manifest.paramsChecksum == checksumOf(package["mod.params"]),
            ErrorKind::Damaged,
            "mod.params is damaged, cut short or from another package; copy the package again, or "
            "compile the model again");
    return package;
  });
}

Manifest manifestOf(const std::string& path) {
  requireFile(path);
  return withContext(path, [&] {
    return readMembers(path, std::array<std::string_view, 1>{"mod.json"}).manifest;
  });
}

}  // namespace hone
