#include "compiler/support/text.h"
#include "tuner/cli/flags.h"

namespace hone::cli {
namespace {

constexpr const char* kBash = R"sh(_hone() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD-1]}} command=hone word words=
  [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD-2]}}
  [[ $current == = ]] && current=
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    case "$command $word" in {commands}) command="$command $word" ;; esac
  done
  case "$command $previous" in
{values}    *)
      case "$command $current" in
{words}      esac
      ;;
  esac
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _hone hone
)sh";

struct Command {
  std::string path;
  std::vector<const CLI::Option*> options;
  std::vector<std::string> subcommands;
};

void collect(const CLI::App& app, const std::string& path, std::vector<Command>& commands) {
  Command command{path, app.get_options([](const CLI::Option* option) {
                    return !option->get_group().empty() && !option->get_lnames().empty();
                  })};
  const std::vector<const CLI::App*> children = app.get_subcommands({});
  for (const CLI::App* child : children) command.subcommands.push_back(child->get_name());
  commands.push_back(std::move(command));
  for (const CLI::App* child : children) collect(*child, path + " " + child->get_name(), commands);
}

/// A type name such as `so|mlf` lists the values.
std::string choicesOf(const CLI::Option& option) {
  const std::vector<std::string> choices = split(option.get_type_name(), "|");
  return choices.size() > 1 ? join(choices, " ") : "";
}

std::string bashScript(const std::vector<Command>& commands) {
  std::vector<std::string> paths;
  std::string values;
  std::string words;
  for (const auto& [path, options, subcommands] : commands) {
    paths.push_back("'" + path + "'");
    std::vector<std::string> flags;
    for (const CLI::Option* option : options) {
      flags.push_back("--" + option->get_single_name());
      if (const std::string choices = choicesOf(*option); !choices.empty())
        values += fmt::format("    '{} {}') words='{}' ;;\n", path, flags.back(), choices);
    }
    words += fmt::format("        '{} -'*) words='{}' ;;\n", path, join(flags, " "));
  }
  // The longer paths first, since "hone *" matches them too.
  for (auto command = commands.rbegin(); command != commands.rend(); ++command)
    words += fmt::format("        '{} '*) words='{}' ;;\n", command->path,
                         join(command->subcommands, " "));
  return fmt::format(kBash, fmt::arg("commands", join(paths, "|")), fmt::arg("values", values),
                     fmt::arg("words", words));
}

std::string fishScript(const std::vector<Command>& commands) {
  std::string script;
  for (const auto& [path, options, subcommands] : commands) {
    const std::string last = split(path, " ").back();
    const std::string seen =
        last == "hone" ? "__fish_use_subcommand" : "__fish_seen_subcommand_from " + last;
    if (const std::string names = join(subcommands, " "); !names.empty())
      script += fmt::format(
          "complete -c hone -f -n '{}; and not __fish_seen_subcommand_from {}' -a '{}'\n", seen,
          names, names);
    for (const CLI::Option* option : options) {
      const std::string choices = choicesOf(*option);
      script += fmt::format("complete -c hone -n '{}' -l {}{}\n", seen, option->get_single_name(),
                            choices.empty() ? "" : " -x -a '" + choices + "'");
    }
  }
  return script;
}

}  // namespace

std::string completionScript(const CLI::App& app, const std::string& shell) {
  std::vector<Command> commands;
  collect(app, "hone", commands);
  if (shell == "fish") return fishScript(commands);
  return (shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "") +
         bashScript(commands);
}

}  // namespace hone::cli
