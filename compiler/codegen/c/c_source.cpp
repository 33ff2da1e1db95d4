#include "compiler/codegen/c/c_source.h"

#include <fmt/core.h>

#include <map>

#include "compiler/codegen/c/c_values.h"
#include "compiler/support/text.h"

namespace hone {
namespace {

using Storage = Buffer::Storage;

/// For each buffer, the innermost block that holds all its uses. Declared there, a tile lives no
/// longer than it must, and the tails of a loop share their stack.
class Scopes {
 public:
  explicit Scopes(const Block& phase) { visit(phase); }

  std::vector<int> buffers() const {
    std::vector<int> all;
    all.reserve(paths_.size());
    for (const auto& [buffer, path] : paths_) all.push_back(buffer);
    return all;
  }

  const Block* scopeOf(int buffer) const { return paths_.at(buffer).back(); }

 private:
  void visit(const Block& block) {
    path_.push_back(&block);
    for (const Stmt& stmt : block) {
      if (stmt.kind == Stmt::Kind::Store) {
        note(stmt.buffer);
        for (const ExprNode* read : loadsOf(stmt.value)) note(read->tensor);
      }
      if (!stmt.body.empty()) visit(stmt.body);
    }
    path_.pop_back();
  }

  void note(int buffer) {
    std::vector<const Block*>& common = paths_.try_emplace(buffer, path_).first->second;
    common.erase(std::ranges::mismatch(common, path_).in1, common.end());
  }

  std::vector<const Block*> path_;
  std::map<int, std::vector<const Block*>> paths_;
};

class PhaseWriter {
 public:
  PhaseWriter(const Kernel& kernel, const Block& phase)
      : kernel_(kernel), phase_(phase), scopes_(phase) {}

  /// The buffers become the parameters of an inner function, since only there do compilers heed
  /// `restrict`.
  std::string write(const std::string& symbol) && {
    std::vector<std::string> parameters;
    std::vector<std::string> arguments;
    line("(void)job;");
    line("(void)shared;");
    line("(void)own;");
    for (const int id : scopes_.buffers()) {
      const Buffer& buffer = kernel_.buffers[id];
      const std::string type = cType(buffer.dtype);
      if (buffer.storage == Storage::Stack) {
        locals_[scopes_.scopeOf(id)].push_back(id);
      } else if (buffer.storage == Storage::Shared || buffer.storage == Storage::Private) {
        const bool isShared = buffer.storage == Storage::Shared;
        line(fmt::format("typedef {} {}t{};", type, isShared ? "" : "HONE_MAY_ALIAS ", id));
        line(fmt::format("t{0}* const b{0} = (t{0}*)({1} + {2});", id, isShared ? "shared" : "own",
                         buffer.location));
      } else {
        const std::string pointer =
            (buffer.storage == Storage::Output ? "" : "const ") + type + "*";
        parameters.push_back(fmt::format("{} restrict b{}, ", pointer, id));
        arguments.push_back(fmt::format("({})args[{}], ", pointer, buffer.location));
      }
    }
    if (!kernel_.extents.empty()) {
      parameters.emplace_back("const int64_t* restrict extents, ");
      arguments.push_back(fmt::format("(const int64_t*)args[{}], ", kernel_.arguments.size()));
    }
    for (int i = 0; i < count(kernel_.extents); ++i)
      bind({kFirstExtentVar + i}, fmt::format("(ptrdiff_t)extents[{}]", i));
    writeJob(phase_, "job");
    return fmt::format(
        "\nstatic void {0}_body({1}char* restrict shared, char* restrict own, ptrdiff_t job) "
        "{{\n{3}}}\n\n"
        "void {0}(void* const* args, char* shared, char* own, int64_t job) {{\n"
        "  (void)args;\n  {0}_body({2}shared, own, (ptrdiff_t)job);\n}}\n",
        symbol, join(parameters, ""), join(arguments, ""), text_);
  }

 private:
  void line(const std::string& code) { text_.append(2 * depth_, ' ').append(code).push_back('\n'); }

  void within(const std::string& head, const std::function<void()>& body) {
    line(head.empty() ? "{" : head + " {");
    ++depth_;
    const std::map<const ExprNode*, std::string> outer = known_;
    body();
    known_ = outer;
    --depth_;
    line("}");
  }

  static std::string loopHead(const Var& var, const std::optional<Index>& limit = {}) {
    return fmt::format("for (ptrdiff_t {0} = 0; {0} < {1}; ++{0})", printVar(var.id),
                       cIndex(limit.value_or(var.extent)));
  }

  static std::string textOf(const Dim& jobs) {
    const std::string text =
        print(jobs, {[](const Symbol& extent) { return printVar(extent.id); }});
    return jobs.varies() ? "(" + text + ")" : text;
  }

  /// As a polynomial in the extent variables.
  static Dim jobsIn(std::span<const Stmt> loops) {
    Dim jobs;
    for (const Stmt& loop : loops) {
      const Dim trips = loop.limit ? Dim(Symbol{loop.limit->terms().at(0).id, {0, loop.var.extent}})
                                   : Dim(loop.var.extent);
      jobs = jobs + trips * (isParallel(loop.body) ? jobsIn(loop.body) : 1);
    }
    return jobs;
  }

  void bindClamped(const Var& var, const std::string& value) {
    bind(var, fmt::format("{0} < 0 ? 0 : {0} > {1} ? {1} : (ptrdiff_t){0}", value, var.extent - 1));
  }

  void declareLocals(const Block& block) {
    for (const int id : locals_[&block]) {
      const Buffer& buffer = kernel_.buffers[id];
      line(fmt::format("{} b{}[{}];", cType(buffer.dtype), id,
                       std::max<int64_t>(buffer.elements, 1)));
    }
  }

  void bind(const Var& var, const std::string& value) {
    line(fmt::format("const ptrdiff_t {} = {};", printVar(var.id), value));
    line(fmt::format("(void){};", printVar(var.id)));
  }

  /// Jobs are numbered through the parallel loops in order, as a serial run would meet them.
  void writeJob(const Block& block, const std::string& job) {
    if (!isParallel(block)) return writeBlock(block);
    declareLocals(block);
    for (int number = 0; number < count(block); ++number) {
      const Stmt& loop = block[number];
      const std::string each = textOf(isParallel(loop.body) ? jobsIn(loop.body) : 1);
      const std::string first = textOf(jobsIn(std::span(block).first(number)));
      const std::string end = textOf(jobsIn(std::span(block).first(number + 1)));
      within(fmt::format("if ({0} >= {1} && {0} < {2})", job, first, end), [&] {
        bind(loop.var, fmt::format("({} - {}) / {}", job, first, each));
        writeJob(loop.body, fmt::format("(({} - {}) % {})", job, first, each));
      });
    }
  }

  void writeBlock(const Block& block) {
    declareLocals(block);
    for (const Stmt& stmt : block) {
      if (stmt.kind == Stmt::Kind::Store) {
        writeStore(stmt);
      } else if (stmt.kind == Stmt::Kind::Let) {
        within("", [&] {
          bindClamped(stmt.var, "(" + cIndex(stmt.offset) + ")");
          writeBlock(stmt.body);
        });
      } else if (stmt.kind != Stmt::Kind::Prefetch) {
        within(stmt.kind == Stmt::Kind::If ? "if (" + cCondition(stmt.bounds) + ")"
                                           : loopHead(stmt.var, stmt.limit),
               [&] { writeBlock(stmt.body); });
      }
    }
  }

  void writeStore(const Stmt& stmt) {
    const DType dtype = kernel_.buffers[stmt.buffer].dtype;
    const std::string place = fmt::format("b{}[{}]", stmt.buffer, cIndex(stmt.offset));
    const std::string result = value(stmt.value);
    line(fmt::format(
        "{} = {};", place,
        stmt.combine ? cOperation(*stmt.combine, dtype, {dtype, dtype}, {place, result}) : result));
    known_.clear();
  }

  /// A name or a literal.
  std::string value(const Expr& expr) {
    if (expr->kind == ExprKind::Literal) return cLiteral(*expr);
    if (expr->kind == ExprKind::Position) return "(int64_t)(" + cIndex(expr->indices[0]) + ")";
    if (const auto found = known_.find(expr.get()); found != known_.end()) return found->second;
    std::string name = fmt::format("x{}", names_++);
    if (expr->kind == ExprKind::Load || expr->kind == ExprKind::Apply) {
      const std::string definition =
          expr->kind == ExprKind::Load
              ? fmt::format("b{}[{}]", expr->tensor, cIndex(expr->indices[0]))
              : operation(*expr);
      line(fmt::format("const {} {} = {};", cType(expr->type), name, definition));
    } else {
      line(fmt::format("{} {} = 0;", cType(expr->type), name));
      assign(name, *expr);
    }
    return known_[expr.get()] = name;
  }

  std::string operation(const ExprNode& node) {
    std::vector<DType> types;
    std::vector<std::string> args;
    for (const Expr& arg : node.args) {
      types.push_back(arg->type);
      args.push_back(value(arg));
    }
    return cOperation(node.op, node.type, types, args);
  }

  void assign(const std::string& name, const ExprNode& node) {
    const auto assignFrom = [&](const Expr& source) {
      line(fmt::format("{} = {};", name, value(source)));
    };
    // What was computed outside may have been for another value of the same variable.
    const auto forgetUsesOfVar = [&] {
      forEachNode(node.args.back(), [&](const ExprNode& inner) { known_.erase(&inner); });
    };
    if (node.kind == ExprKind::Guard) {
      within("if (" + cCondition(node.bounds) + ")", [&] { assignFrom(node.args[0]); });
      within("else", [&] { assignFrom(node.args[1]); });
    } else if (node.kind == ExprKind::Lookup) {
      const std::string position = value(node.args[0]);
      within("", [&] {
        forgetUsesOfVar();
        bindClamped(node.var, position);
        assignFrom(node.args[1]);
      });
    } else {
      within(loopHead(node.var), [&] {
        forgetUsesOfVar();
        const int bits = 8 * info(node.args[0]->type).bytes;
        line(fmt::format("{0} = ({1})(({5}){0} | ({5})(uint{2}_t){3} << {2} * {4});", name,
                         cType(node.type), bits, value(node.args[0]), printVar(node.var.id),
                         info(node.type).bytes == 8 ? "uint64_t" : "uint32_t"));
      });
    }
  }

  const Kernel& kernel_;
  const Block& phase_;
  Scopes scopes_;
  std::map<const Block*, std::vector<int>> locals_;
  std::map<const ExprNode*, std::string> known_;
  std::string text_;
  size_t depth_ = 1;
  int names_ = 0;
};

}  // namespace

std::string cSourceOf(const Kernel& kernel, const std::string& name) {
  std::string text;
  for (int phase = 0; phase < count(kernel.phases); ++phase)
    text +=
        PhaseWriter(kernel, unroll(kernel.phases[phase])).write(fmt::format("{}_{}", name, phase));
  return text;
}

}  // namespace hone
