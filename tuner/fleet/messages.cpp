#include "tuner/fleet/messages.h"

#include "compiler/ops/op.h"
#include "compiler/ops/shape_buckets.h"
#include "compiler/support/base64.h"
#include "compiler/support/json.h"

/// Sends a structure as an object with these fields. The binding stops the build if one is missing.
#define HONE_MESSAGE(Type, ...)                                    \
  NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Type, __VA_ARGS__)            \
  [[maybe_unused]] static void bindEveryField(const Type& whole) { \
    [[maybe_unused]] const auto& [__VA_ARGS__] = whole;            \
  }

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& message, const std::optional<T>& value) {
    message = value ? json(*value) : json();
  }
  static void from_json(const json& message, std::optional<T>& value) {
    value = message.is_null() ? std::nullopt : std::optional(message.get<T>());
  }
};

namespace hone {

using Message = nlohmann::json;

HONE_MESSAGE(Target, triple, cpu, features, cores, lanes, registers, l1Bytes, l2Bytes,
             sharesWeights, askedFeatures, isNative, isBareMetal, workspaceAlignment,
             constantAlignment, compiler, compilerOptions)
HONE_MESSAGE(Sampling, timeout, runs, samples, leastSeconds, areConstantsCached, referenceWork)
HONE_MESSAGE(NodeSetup, target, sampling, tuner, workerMemoryBytes)

HONE_MESSAGE(Workload, key, structureKey, anchorKey, name, text, flops)
HONE_MESSAGE(Provenance, host, unixTime, honeVersion, codegenVersion)
HONE_MESSAGE(Trial, id, trace, codeHash, outcome, detail, seconds, speedup, samples,
             incumbentSamples, confirmed, revoked, features, origin, job, provenance)

static void to_json(Message& message, const Trace& trace) { message = print(trace); }

static void from_json(const Message& message, Trace& trace) {
  trace = std::move(*parseTrace(message.get<std::string>()));
}

/// A task goes as its workload, with those of its constants that the reference takes.
static void to_json(Message& message, const Task& task) {
  Message constants = Message::array();
  for (const Tensor& constant :
       constantsThatMatter(toProgram(atItsPoint(*task.function)), task.constants))
    constants.push_back(constant.defined() ? Message(toBase64(constant.bytes())) : Message());
  message = {{"workload", task.workload}, {"constants", std::move(constants)}};
}

static void from_json(const Message& message, Task& task) {
  task = taskOf(message.at("workload").get<Workload>());
  const Program program = toProgram(atItsPoint(*task.function));
  for (const int id : program.operands()) {
    const Message& constant = message.at("constants").at(task.constants.size());
    task.constants.push_back(
        constant.is_null() ? Tensor()
                           : Tensor(program[id].type, fromBase64(constant.get<std::string>())));
  }
}

HONE_MESSAGE(Assignment, task, seed)
HONE_MESSAGE(Decision, name, value)
HONE_MESSAGE(Fingerprint, codeHash, stepsHash)
HONE_MESSAGE(Proposal, trace, fingerprint)
HONE_MESSAGE(Elite, codeHash, decisions, time)
HONE_MESSAGE(CostSample, group, features, time)
HONE_MESSAGE(SimilarTrace, trace, sameAnchor)
HONE_MESSAGE(Briefing, taken, samples, elites, similar)
HONE_MESSAGE(Order, duty, task, assignment, secondsLeft, best, records, briefing, limit, refines,
             proposals)

HONE_MESSAGE(Refusal, recordId, problem, isWrong)
HONE_MESSAGE(Demand, flops, memoryBytes, cacheBytes)
HONE_MESSAGE(WorkerLoad, running, waiting)
HONE_MESSAGE(Answer, failure, wasStopped, proposals, trials, adoptedId, refusals, demand, load)
HONE_MESSAGE(Roofline, flops, memoryBytes, cacheBytes)
HONE_MESSAGE(NodeReply, unfitness, host, roofline, answer, relayed)
HONE_MESSAGE(RelayedRequest, line, command, number, payload, limit)

namespace {

std::string textOf(const Message& message) {
  return message.dump(-1, ' ', false, Message::error_handler_t::replace);
}

template <class T>
T decode(const std::string& text) {
  return readingJson([&] { return Message::parse(text).get<T>(); });
}

std::string release() {
  const Provenance own = Provenance::now();
  return fmt::format("{} with code generator {}", own.honeVersion, own.codegenVersion);
}

}  // namespace

std::string encode(const NodeSetup& setup) {
  return textOf({{"release", release()}, {"setup", setup}});
}

std::string encode(const Order& order) { return textOf(order); }
std::string encode(const NodeReply& reply) { return textOf(reply); }

std::string encode(RelayedRequest request) {
  request.payload = toBase64(request.payload);
  return textOf(Message::array({request}));
}

NodeSetup decodeSetup(const std::string& text) {
  return readingJson([&] {
    const Message message = Message::parse(text);
    const std::string theirs = message.at("release");
    require(theirs == release(), "it has hone {}, and the driver {}", release(), theirs);
    return message.at("setup").get<NodeSetup>();
  });
}

std::optional<RelayedRequest> decodeRelayed(const std::string& text) {
  if (!text.starts_with('[')) return std::nullopt;
  RelayedRequest request = std::move(decode<std::array<RelayedRequest, 1>>(text)[0]);
  request.payload = fromBase64(request.payload);
  return request;
}

Order decodeOrder(const std::string& text) { return decode<Order>(text); }
NodeReply decodeReply(const std::string& text) { return decode<NodeReply>(text); }

}  // namespace hone
