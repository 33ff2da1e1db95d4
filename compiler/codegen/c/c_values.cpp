#include "compiler/codegen/c/c_values.h"

#include <cmath>

#include "compiler/loops/micro_kernel.h"
#include "compiler/support/error.h"
#include "compiler/support/half.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

using enum ScalarOp;

std::string integerText(DType dtype, int64_t value) {
  if (dtype == DType::UInt64) return fmt::format("UINT64_C({})", static_cast<uint64_t>(value));
  if (dtype == DType::UInt32) return fmt::format("UINT32_C({})", value);
  if (value == INT64_MIN || (value == INT32_MIN && dtype == DType::Int32))
    return dtype == DType::Int64 ? "INT64_MIN" : "INT32_MIN";
  return dtype == DType::Int64 ? fmt::format("INT64_C({})", value)
         : value < 0           ? fmt::format("({})", value)
                               : std::to_string(value);
}

std::string realText(DType dtype, double value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value > 0 ? "INFINITY" : "(-INFINITY)";
  return fmt::format(fmt::runtime(std::signbit(value) ? "({:a}{})" : "{:a}{}"), value,
                     dtype == DType::Float32 ? "f" : "");
}

std::string cast(DType from, DType to, std::string value) {
  if (from == DType::Float16) return cast(DType::Float32, to, "hone_from_half(" + value + ")");
  if (to == DType::Float16) return fmt::format("hone_to_half((double){})", value);
  if (to == DType::Bool) return value + " != 0";
  if (!isFloat(from) || isFloat(to)) return fmt::format("({}){}", cType(to), value);
  const double highest = to == DType::UInt64 ? 0x1p64 : static_cast<double>(highestInteger(to));
  return fmt::format("{0} >= {1} ? {2} : {0} > {3} ? ({5}){0} : {0} <= {3} ? {4} : 0", value,
                     realText(from, roundTo(from, highest)), integerText(to, highestInteger(to)),
                     realText(from, static_cast<double>(lowestInteger(to))),
                     integerText(to, lowestInteger(to)), cType(to));
}

std::string toBfloat(const std::string& value) {
  const std::string bits = cOperation(Bitcast, DType::UInt32, {DType::Float32}, {value});
  return fmt::format("(uint16_t)(isnan({}) ? 0x7fc0 : ({} + 0x8000) >> 16)", value, bits);
}

/// Of the low 16 bits of `word`.
std::string widened(bool isBfloat, const std::string& word) {
  if (!isBfloat) return fmt::format("hone_from_half((uint16_t)({}))", word);
  return cOperation(Bitcast, DType::Float32, {DType::UInt32},
                    {fmt::format("(uint32_t)({}) << 16", word)});
}

std::string dot(ScalarOp op, DType result, const std::vector<DType>& types,
                const std::vector<std::string>& args) {
  const int parts = termsOfWord(op, types[0]);
  const auto part = [&](int operand, int position) {
    const DTypeInfo& word = info(types[operand]);
    const int bits = 8 * word.bytes / parts;
    const std::string shifted = fmt::format("(uint{}_t){} >> {}", std::max(8 * word.bytes, 32),
                                            args[operand], bits * position);
    if (isFloat(result)) return widened(op == DotBfloats, shifted);
    return fmt::format("({}int{}_t)({})", word.kind == 'u' ? "u" : "", bits, shifted);
  };
  std::vector<std::string> terms(parts);
  for (int i = 0; i < parts; ++i) {
    terms[i] =
        fmt::format(fmt::runtime(isFloat(result) ? "{} * {}" : "(uint32_t)((int32_t){} * {})"),
                    part(0, i), part(1, i));
  }
  return fmt::format("({})({})", cType(result), join(terms, " + "));
}

/// Signed overflow is undefined, so all that may wrap is computed unsigned.
std::string onIntegers(ScalarOp op, DType dtype, const std::string& a, const std::string& b) {
  const bool isSigned = info(dtype).kind == 'i';
  const char* pattern = nullptr;
  switch (op) {
    case Add:
      pattern = "({T})(({U}){a} + ({U}){b})";
      break;
    case Sub:
      pattern = "({T})(({U}){a} - ({U}){b})";
      break;
    case Mul:
      pattern = "({T})(({U}){a} * ({U}){b})";
      break;
    case Div:
      pattern = isSigned ? "({T})({b} == 0 ? 0 : {b} == -1 ? ({T})(0 - ({U}){a}) : {a} / {b})"
                         : "({T})({b} == 0 ? 0 : {a} / {b})";
      break;
    case Rem:
      pattern = isSigned ? "({T})({b} == 0 || {b} == -1 ? 0 : {a} % {b})"
                         : "({T})({b} == 0 ? 0 : {a} % {b})";
      break;
    case And:
    case Or:
    case Xor:
      return fmt::format("({})({} {} {})", cType(dtype), a,
                         op == And  ? '&'
                         : op == Or ? '|'
                                    : '^',
                         b);
    case ShiftLeft:
      pattern = "({T})(({U}){b} <= {top} ? ({U}){a} << ({b} & {top}) : 0)";
      break;
    case ShiftRight:
      pattern = isSigned ? "({T})({a} >> (({U}){b} <= {top} ? {b} & {top} : {top}))"
                         : "({T})(({U}){b} <= {top} ? {a} >> ({b} & {top}) : 0)";
      break;
    case MulHigh:
      pattern = "(int32_t)(((int64_t){a} * {b} + 0x40000000) >> 31)";
      break;
    default:
      invariant(op == Abs, "not an operation on integers");
      pattern = isSigned ? "{a} < 0 ? ({T})(0 - ({U}){a}) : {a}" : "{a}";
  }
  return fmt::format(fmt::runtime(pattern), fmt::arg("a", a), fmt::arg("b", b),
                     fmt::arg("T", cType(dtype)),
                     fmt::arg("U", info(dtype).bytes == 8 ? "uint64_t" : "uint32_t"),
                     fmt::arg("top", 8 * info(dtype).bytes - 1));
}

std::string termText(const Index::Term& term) {
  if (term.kind == Index::Term::Kind::Variable) return printVar(term.id);
  if (term.kind == Index::Term::Kind::Product)
    return fmt::format("(({}) * {})", cIndex(*term.dividend), printVar(term.id));
  const bool isQuotient = term.kind == Index::Term::Kind::Quotient;
  if (term.dividend->range().lowest >= 0)
    return fmt::format("(({}) {} {})", cIndex(*term.dividend), isQuotient ? '/' : '%',
                       term.modulus);
  return fmt::format("hone_floor_{}({}, {})", isQuotient ? "div" : "mod", cIndex(*term.dividend),
                     term.modulus);
}

}  // namespace

std::string cType(DType dtype) {
  if (dtype == DType::Float32 || dtype == DType::Float64)
    return dtype == DType::Float32 ? "float" : "double";
  return fmt::format("{}int{}_t", info(dtype).kind == 'i' ? "" : "u", 8 * info(dtype).bytes);
}

std::string cLiteral(const ExprNode& literal) {
  if (literal.type == DType::Float16)
    return std::to_string(std::bit_cast<uint16_t>(Half(literal.real)));
  return isFloat(literal.type) ? realText(literal.type, literal.real)
                               : integerText(literal.type, literal.integer);
}

std::string cOperation(ScalarOp op, DType result, const std::vector<DType>& types,
                       const std::vector<std::string>& args) {
  const std::string& a = args.front();
  const std::string& b = args.back();
  if (op == Select) return fmt::format("{} ? {} : {}", a, args[1], b);
  if (op == Cast) return cast(types[0], result, a);
  if (op == Bitcast)
    return fmt::format("((union {{ {} from; {} to; }}){{{}}}).to", cType(types[0]), cType(result),
                       a);
  if (op == Nearest) return fmt::format("(int32_t)lrintf({})", a);
  if (op == ToBfloat) return toBfloat(a);
  if (op == ToHalf) return cast(types[0], DType::Float16, a);
  if (op == FromBfloat || op == FromHalf) return widened(op == FromBfloat, a);
  // The C library's functions stand in for the approximate ones.
  if (op == ApproxExp || op == ApproxErf || op == ApproxTanh)
    return cOperation(op == ApproxExp ? Exp : op == ApproxErf ? Erf : Tanh, result, types, args);
  if (isDot(op)) return dot(op, result, types, args);
  if (op == Min || op == Max)
    return fmt::format("{1} {2} {0} ? {1} : {0}", a, b, op == Min ? '<' : '>');
  if (op == Equal || op == Less || op == LessEqual)
    return fmt::format("{} {} {}", a, op == Equal ? "==" : op == Less ? "<" : "<=", b);
  if (!isFloat(types[0])) return onIntegers(op, types[0], a, b);
  if (op == Add || op == Sub || op == Mul || op == Div)
    return fmt::format("{} {} {}", a, op == Add ? '+' : op == Sub ? '-' : op == Mul ? '*' : '/', b);
  return fmt::format("{}{}({})", nameOf(op), types[0] == DType::Float32 ? "f" : "",
                     join(args, ", "));
}

std::string cIndex(const Index& index) {
  std::vector<std::string> parts;
  for (const Index::Term& term : index.terms())
    parts.push_back(term.scale == 1 ? termText(term)
                                    : fmt::format("{} * {}", termText(term), term.scale));
  if (index.constant() != 0 || parts.empty()) parts.push_back(std::to_string(index.constant()));
  return join(parts, " + ");
}

std::string cCondition(const Bounds& bounds) {
  std::vector<std::string> tests;
  for (const Bound& bound : bounds) {
    const Interval range = bound.index.range();
    if (range.lowest < bound.begin)
      tests.push_back(fmt::format("{} >= {}", cIndex(bound.index), bound.begin));
    if (range.highest >= bound.end)
      tests.push_back(fmt::format("{} < {}", cIndex(bound.index), bound.end));
  }
  return tests.empty() ? "1" : join(tests, " && ");
}

}  // namespace hone
