#include "tuner/fleet/messages.h"

#include "compiler/support/json.h"

namespace hone {
namespace {

// A structure travels as the array of its fields. Binding them all by position means that a new
// field stops the build instead of being left behind.

auto fieldsOf(Target& value) {
  auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = value;
  return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n);
}

auto fieldsOf(Trial& value) {
  auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o] = value;
  return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o);
}

auto fieldsOf(Order& value) {
  auto& [a, b, c, d, e, f, g, h, i, j, k, l] = value;
  return std::tie(a, b, c, d, e, f, g, h, i, j, k, l);
}

auto fieldsOf(Answer& value) {
  auto& [a, b, c, d, e, f, g, h, i, j, k] = value;
  return std::tie(a, b, c, d, e, f, g, h, i, j, k);
}

auto fieldsOf(Workload& value) {
  auto& [a, b, c, d, e, f] = value;
  return std::tie(a, b, c, d, e, f);
}

auto fieldsOf(Sampling& value) {
  auto& [a, b, c, d, e] = value;
  return std::tie(a, b, c, d, e);
}

template <class T, class... Kinds>
concept OneOf = (std::same_as<T, Kinds> || ...);

auto fieldsOf(OneOf<NodeSetup, Provenance> auto& value) {
  auto& [a, b, c, d] = value;
  return std::tie(a, b, c, d);
}

auto fieldsOf(OneOf<Observation, TaskText, Refusal, Roofline, Demand> auto& value) {
  auto& [a, b, c] = value;
  return std::tie(a, b, c);
}

auto fieldsOf(OneOf<SimilarTrace, WorkerLoad> auto& value) {
  auto& [a, b] = value;
  return std::tie(a, b);
}

template <class T>
concept Plain = std::is_scalar_v<T> || std::same_as<T, std::string>;

template <class T>
Json write(T& value) {
  if constexpr (Plain<T>) {
    return value;
  } else {
    Json list = Json::array();
    if constexpr (std::ranges::range<T>) {
      for (auto& element : value) list.push_back(write(element));
    } else {
      std::apply([&](auto&... field) { (list.push_back(write(field)), ...); }, fieldsOf(value));
    }
    return list;
  }
}

template <class T>
void read(const Json& json, T& value) {
  if constexpr (Plain<T>) {
    json.get_to(value);
  } else if constexpr (std::ranges::range<T>) {
    for (const Json& element : json) read(element, value.emplace_back());
  } else {
    size_t position = 0;
    std::apply([&](auto&... field) { (read(json.at(position++), field), ...); }, fieldsOf(value));
  }
}

template <class T>
T decode(const Json& json) {
  T value;
  readingJson([&] { read(json, value); });
  return value;
}

std::string release() {
  const Provenance own = Provenance::now();
  return fmt::format("{} with code generator {}", own.honeVersion, own.codegenVersion);
}

}  // namespace

std::string encode(NodeSetup setup) { return printJson(Json::array({release(), write(setup)})); }
std::string encode(Order order) { return printJson(write(order)); }
std::string encode(Answer answer) { return printJson(write(answer)); }

NodeSetup decodeSetup(const std::string& text) {
  const Json json = parseJson(text);
  const std::string theirs = readingJson([&] { return json.at(0).get<std::string>(); });
  require(theirs == release(), "it has hone {}, and the driver {}", release(), theirs);
  return decode<NodeSetup>(json[1]);
}

Order decodeOrder(const std::string& text) { return decode<Order>(parseJson(text)); }
Answer decodeAnswer(const std::string& text) { return decode<Answer>(parseJson(text)); }

}  // namespace hone
