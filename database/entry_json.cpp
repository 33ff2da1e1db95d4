#include "database/entry_json.h"

#include "compiler/support/base64.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

constexpr std::array<std::string_view, std::variant_size_v<Entry>> kTypes{
    "workload", "trial", "seed", "job", "front", "rounding"};
/// The type of a front without a budget.
constexpr std::string_view kGroupingType = "grouping";
/// Apart from other fronts, so that no reader takes its divergences for errors.
constexpr std::string_view kDivergenceType = "divergence_front";

struct Base64 {
  std::string& bytes;
};

/// A field that is left out while it is zero or empty.
template <class T>
struct Optional {
  T& value;
};
template <class T>
Optional(T&) -> Optional<T>;

// One list of names for each structure serves both directions.

void forFields(Workload& workload, const auto& field) {
  field("key", workload.key);
  field("structure_key", workload.structureKey);
  field("anchor_key", workload.anchorKey);
  field("name", workload.name);
  field("text", workload.text);
  field("flops", workload.flops);
}

void forFields(Target& target, const auto& field) {
  field("triple", target.triple);
  field("cpu", target.cpu);
  field("features", target.features);
  field("cores", target.cores);
}

void forFields(Record& record, const auto& field) {
  Trial& trial = record.trial;
  field("id", trial.id);
  field("workload", record.workloadKey);
  field("target", record.target);
  field("outcome", trial.outcome);
  field("detail", trial.detail);
  field("seconds", trial.seconds);
  field("speedup", trial.speedup);
  field("confirmed", trial.confirmed);
  field("revoked", trial.revoked);
  field("origin", trial.origin);
  field("job", trial.job);
  field("host", trial.provenance.host);
  field("unix_time", trial.provenance.unixTime);
  field("hone_version", trial.provenance.honeVersion);
  field("codegen_version", trial.provenance.codegenVersion);
  field("trace", trial.trace);
  field("code_hash", trial.codeHash);
  field("samples", trial.samples);
  field("incumbent_samples", trial.incumbentSamples);
  field("features", trial.features);
}

void forFields(Product& product, const auto& field) {
  field("rows", product.rows);
  field("columns", product.columns);
  field("depth", product.depth);
}

void forFields(Seed& seed, const auto& field) {
  field("problem", seed.problem);
  field("tile", seed.tile);
  field("slowdown", seed.slowdown);
  field("source", seed.source);
}

void forFields(Budget& budget, const auto& field) {
  field("trials", budget.trials);
  field("seconds", budget.seconds);
  field("deadline", budget.deadline);
}

void forFields(JobTask& task, const auto& field) {
  field("workload", task.workloadKey);
  field("weight", task.weight);
}

void forFields(Milestone& milestone, const auto& field) {
  field("spent_seconds", milestone.spentSeconds);
  field("model_seconds", milestone.modelSeconds);
}

void forFields(Job& job, const auto& field) {
  field("id", job.id);
  field("key", job.key);
  field("model", job.model);
  field("extents", Optional{job.extents});
  field("host", job.host);
  field("target", job.target);
  field("budget", job.budget);
  field("started", job.started);
  field("updated", job.updated);
  field("spent_seconds", job.spentSeconds);
  field("trials", job.trials);
  field("finished", job.finished);
  field("stop_cause", job.stopCause);
  field("peak_flops", job.peakFlops);
  field("jitter", job.jitter);
  field("contention", job.contention);
  field("untuned_seconds", job.untunedSeconds);
  field("tuned_seconds", job.tunedSeconds);
  field("milestones", job.milestones);
  field("tasks", job.tasks);
}

void forFields(TokenSeconds& seconds, const auto& field) {
  field("prompt", seconds.prompt);
  field("step", seconds.step);
}

void forFields(RoundingPart& part, const auto& field) {
  field("id", part.id);
  field("part", part.number);
  field("bytes", Base64{part.bytes});
}

void forFields(OptionMeasure& option, const auto& field) {
  field("name", option.name);
  field("seconds", option.seconds);
  field("variance", option.variance);
  field("token_seconds", Optional{option.tokenSeconds});
  field("rounding", Optional{option.rounding});
}

void forFields(PlanLayer& layer, const auto& field) {
  field("site", layer.site);
  field("name", layer.name);
  field("decides", Optional{layer.decides});
  field("options", Optional{layer.options});
  field("probes", Optional{layer.probes});
}

void forFields(ParetoPoint& point, const auto& field) {
  field("seconds", point.seconds);
  field("error", point.error);
  field("least_budget", point.leastBudget);
  field("options", point.options);
  field("agreement", Optional{point.agreement});
  field("bytes", Optional{point.bytes});
  field("token_seconds", Optional{point.tokenSeconds});
}

void forFields(ParetoFront& front, const auto& field) {
  field("structure_key", front.keys.structure);
  field("target", front.target);
  field("model", front.model);
  field("job", front.job);
  field("host", front.host);
  field("unix_time", front.unixTime);
  field("search_seconds", Optional{front.searchSeconds});
  if (!front.hasBudget()) {
    field("choices", front.grouping);
    field("contested", front.contested);
    return;
  }
  field("choices", Optional{front.grouping});
  field("contested", Optional{front.contested});
  field("grouping_timed", Optional{front.isGroupingTimed});
  field("weights_key", front.keys.weights);
  field(front.budget.isDivergence ? "max_divergence" : "max_error", front.budget.bound);
  field("samples_key", Optional{front.samplesKey});
  field("samples", front.samples);
  field("held_out", front.heldOut);
  field("probed_samples", Optional{front.probedSamples});
  field("cut_short", Optional{front.isCutShort});
  field("layers", front.layers);
  field("points", front.points);
}

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_same_v<T, std::string> ||
                std::is_same_v<T, std::map<std::string, std::string>>;

template <class T>
concept IsOptional = requires(T field) { field.value; };

template <class T>
Json write(T& value) {
  if constexpr (Plain<T>) {
    return value;
  } else if constexpr (std::is_same_v<T, Outcome>) {
    return nameOf(value);
  } else if constexpr (std::is_same_v<T, Base64>) {
    return toBase64(value.bytes);
  } else if constexpr (std::ranges::range<T>) {
    Json list = Json::array();
    for (auto& element : value) list.push_back(write(element));
    return list;
  } else {
    Json object = Json::object();
    forFields(value, [&](const char* name, auto&& field) {
      if constexpr (IsOptional<decltype(field)>) {
        std::remove_reference_t<decltype(field.value)> none{};
        if (write(field.value) != write(none)) object[name] = write(field.value);
      } else {
        object[name] = write(field);
      }
    });
    return object;
  }
}

template <class T>
void read(const Json& json, T& value) {
  if constexpr (Plain<T>) {
    if constexpr (std::is_integral_v<T>) require(!json.is_number_float(), "a count has a fraction");
    json.get_to(value);
  } else if constexpr (std::is_same_v<T, Outcome>) {
    value = parseOutcome(json.get<std::string>());
  } else if constexpr (std::is_same_v<T, Base64>) {
    value.bytes = fromBase64(json.get_ref<const std::string&>());
  } else if constexpr (std::ranges::range<T>) {
    for (const Json& element : json.get_ref<const Json::array_t&>())
      read(element, value.emplace_back());
  } else {
    forFields(value, [&](const char* name, auto&& field) {
      if constexpr (IsOptional<decltype(field)>) {
        if (json.contains(name)) read(json.at(name), field.value);
      } else {
        read(json.at(name), field);
      }
    });
  }
}

}  // namespace

Json toJson(const Entry& entry) {
  const ParetoFront* front = std::get_if<ParetoFront>(&entry);
  std::string_view type = kTypes.at(entry.index());
  if (front != nullptr && !front->hasBudget()) type = kGroupingType;
  if (front != nullptr && front->budget.isDivergence) type = kDivergenceType;
  Json json{{"type", type}};
  json.update(std::visit([](auto value) { return write(value); }, entry));
  return json;
}

Entry entryFromJson(const Json& json) {
  return readingJson([&]() -> Entry {
    const std::string type = json.at("type");
    if (type == kGroupingType) {
      ParetoFront front{.isGroupingTimed = true};
      read(json, front);
      return front;
    }
    const bool isDivergence = type == kDivergenceType;
    const auto* found = std::ranges::find(kTypes, isDivergence ? "front" : type);
    require(found != kTypes.end(), "there is no type {}", quote(type));
    Entry entry =
        std::array<Entry, kTypes.size()>{
            Workload(),    Record(), Seed(), Job(), ParetoFront{.budget = {1, isDivergence}},
            RoundingPart()}
            .at(found - kTypes.begin());
    std::visit([&](auto& value) { read(json, value); }, entry);
    const ParetoFront* front = std::get_if<ParetoFront>(&entry);
    require(front == nullptr || front->isWellFormed(), "the front contradicts itself");
    return entry;
  });
}

}  // namespace hone
