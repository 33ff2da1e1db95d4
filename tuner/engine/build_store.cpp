#include "tuner/engine/build_store.h"

#include <unistd.h>

#include <set>

#include "compiler/runtime/params.h"
#include "compiler/support/files.h"
#include "compiler/support/fork_safety.h"
#include "compiler/support/result.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

/// The member that takes the place of mod.params.
constexpr std::string_view kListing = "constants";
constexpr std::array<std::string_view, 4> kStoredMembers{"mod.so", "mod.h", "mod.json", kListing};

/// A pack is mapped whole, so a build takes only one that it uses this much of.
constexpr double kLeastUsedShare = 0.75;

void scatter(Package& package, const std::vector<StoredConstant>& constants,
             const std::vector<std::shared_ptr<const WeightPack>>& packs) {
  ScatteredConstants scattered{.owners = {packs.begin(), packs.end()}};
  for (const auto& [hash, offset, bytes] : constants) {
    const auto pack = std::ranges::find_if(
        packs, [&hash = hash](const auto& one) { return one->index().contains(hash); });
    require(pack != packs.end(), ErrorKind::Damaged, "a constant is in no pack");
    scattered.places[offset] = (*pack)->data() + (*pack)->index().at(hash).offset;
  }
  package.constants = std::make_shared<const ScatteredConstants>(std::move(scattered));
}

}  // namespace

std::vector<BuildStore::PackRef> BuildStore::loadedPacks() {
  std::vector<PackRef> packs;
  const auto lock = lockBriefly();
  std::erase_if(loaded_, [](const auto& one) { return one.expired(); });
  for (const auto& one : loaded_) {
    if (PackRef pack = one.lock()) packs.push_back(std::move(pack));
  }
  return packs;
}

BuildStore::PackRef BuildStore::remember(WeightPack pack) {
  auto shared = std::make_shared<const WeightPack>(std::move(pack));
  const auto lock = lockBriefly();
  loaded_.push_back(shared);
  return shared;
}

BuildStore::PackRef BuildStore::loadPack(const std::string& fileName) {
  for (const PackRef& pack : loadedPacks()) {
    if (pack->fileName() == fileName) return pack;
  }
  const std::shared_ptr<const UnnamedFile> file = folder_.open(fileName);
  require(file != nullptr, "the cache has lost these weights");
  const std::string path = folder_.pathOf(fileName);
  markUsed(path);
  Result<WeightPack> pack = attempt([&] { return WeightPack(*file); });
  if (!pack) unlink(path.c_str());
  return remember(std::move(*pack));
}

std::map<std::string, WeightPack::Index> BuildStore::knownIndexes() {
  std::map<std::string, WeightPack::Index> indexes;
  for (const PackRef& pack : loadedPacks()) indexes[pack->fileName()] = pack->index();
  for (const std::string& name : folder_.filesEndingIn(".weights")) {
    const std::shared_ptr<const UnnamedFile> file = folder_.open(name);
    if (file && !succeeds([&] { indexes[name] = WeightPack::indexOf(*file); }))
      unlink(folder_.pathOf(name).c_str());
  }
  return indexes;
}

std::optional<Package> BuildStore::find(const std::string& key) {
  Result<Package> found = attempt([&] {
    const std::string path = folder_.pathOf(key + ".build");
    requireFile(path);
    markUsed(path);
    Package package = readMembers(path, kStoredMembers);
    package.library();
    const Json listing = unsealed(package[kListing].read());
    require(listing.at("manifest") == stableHash(package["mod.json"].read()), "it is damaged");
    std::vector<PackRef> packs;
    for (const std::string name : listing.at("packs")) packs.push_back(loadPack(name));
    scatter(package, constantsFromJson(listing.at("constants")), packs);
    return package;
  });
  return found ? std::optional(std::move(*found)) : std::nullopt;
}

Package BuildStore::share(ListedPackage built) {
  auto& [package, constants] = built;
  std::vector<StoredConstant> missing = constants;
  std::vector<PackRef> packs;
  std::map<std::string, WeightPack::Index> indexes = knownIndexes();
  for (;;) {
    std::string best;
    int64_t mostUsed = 0;
    for (const auto& [name, index] : indexes) {
      int64_t all = 0;
      int64_t used = 0;
      for (const auto& [hash, constant] : index) all += constant.bytes;
      for (const StoredConstant& one : missing) used += index.contains(one.hash) ? one.bytes : 0;
      if (used > mostUsed &&
          static_cast<double>(used) >= kLeastUsedShare * static_cast<double>(all))
        std::tie(best, mostUsed) = std::pair(name, used);
    }
    if (mostUsed == 0) break;
    indexes.erase(best);
    if (!succeeds([&] { packs.push_back(loadPack(best)); })) continue;
    std::erase_if(missing, [&](const StoredConstant& one) {
      return packs.back()->index().contains(one.hash);
    });
  }
  const PackageMember& params = package["mod.params"];
  if (!missing.empty()) packs.push_back(remember({params, missing}));
  Json listing{{"header", params.read(0, HONE_PARAMS_HEADER_BYTES)},
               {"bytes", params.size()},
               {"manifest", stableHash(package["mod.json"].read())},
               {"constants", constantsAsJson(constants)},
               {"packs", Json::array()}};
  for (const PackRef& pack : packs) listing["packs"].push_back(pack->fileName());
  package.drop("mod.params");
  package.members.emplace_back(std::string(kListing), sealed(listing));
  scatter(package, constants, packs);
  return std::move(package);
}

void BuildStore::keep(const std::string& key, const Package& shared) {
  for (const PackRef& pack : loadedPacks()) {
    if (!contains(shared.constants->owners, pack)) continue;
    const std::string path = folder_.pathOf(pack->fileName());
    if (access(path.c_str(), F_OK) != 0) pack->save(path);
    markUsed(path);
  }
  writePackage(shared, folder_.pathOf(key + ".build"));
  folder_.cache().trimModels();
}

Package gathered(Package shared) {
  const Json listing = unsealed(shared[kListing].read());
  const std::shared_ptr<const UnnamedFile> params = UnnamedFile::inTempFolder();
  // Its last byte gives the file its size, with zeros between the constants.
  params->write(listing.at("bytes").get<size_t>() - 1, std::string(1, '\0'));
  params->write(0, listing.at("header").get<std::string>());
  for (const auto& [hash, offset, bytes] : constantsFromJson(listing.at("constants"))) {
    params->write(HONE_PARAMS_HEADER_BYTES + offset,
                  {shared.constants->places.at(offset), static_cast<size_t>(bytes)});
  }
  shared.drop(kListing);
  shared.members.emplace_back("mod.params", params);
  shared.constants = nullptr;
  return shared;
}

}  // namespace hone
