#include "compiler/support/text.h"
#include "tuner/cli/config_file.h"
#include "tuner/cli/flags.h"

namespace hone::cli {
namespace {

constexpr const char* kModelGroup = "Model options";
constexpr const char* kAttributeGroup = "Attributes";

constexpr auto kFlagsThatStartPrograms =
    std::to_array<std::string_view>({"cross-compiler", "cross-compiler-options", "ray", "runner"});

using Origins = std::map<const CLI::Option*, std::string>;

std::string flagOf(const Kind& kind, std::string_view name, const Attribute& attribute) {
  std::string flag = fmt::format("--{}-{}-{}", kind.flag(), name, attribute.name);
  // TVM spells a few attributes with underscores, and so their flags.
  std::string dashed = flag;
  std::ranges::replace(dashed, '_', '-');
  return dashed == flag ? flag : dashed + "," + flag;
}

void addAttributeFlags(CLI::App& command, BuildRequest& request) {
  constexpr std::array kTypeNames{"TEXT", "N", "0|1", "A,B", "BYTES", "", ""};
  for (const Kind& kind : registeredKinds()) {
    for (const Attribute& attribute : attributesOf(kind)) {
      const std::string names = flagOf(kind, kind.name, attribute);
      const std::string flag = names.substr(0, names.find(','));
      const auto remember = [&request, &kind, attribute, flag](const std::string& text) {
        request.attributes.push_back({&kind, std::string(attribute.name), text, flag});
      };
      const bool works = attribute.type < Attribute::Type::Ignored;
      command
          .add_option_function<std::string>(
              kind.alias.empty() ? names : names + "," + flagOf(kind, kind.alias, attribute),
              remember,
              fmt::format("{}{}", attribute.help,
                          attribute.initial.empty() ? "" : fmt::format(" ({})", attribute.initial)))
          ->type_name(attribute.choices.empty() ? kTypeNames.at(static_cast<size_t>(attribute.type))
                                                : join(split(attribute.choices, " "), "|"))
          ->group(works ? kAttributeGroup : "");
    }
  }
}

std::string kindNames(std::string_view flag) {
  std::vector<std::string> names;
  for (const Kind& kind : registeredKinds()) {
    if (kind.flag() == flag) names.emplace_back(kind.name);
  }
  return join(names, "|");
}

std::string passConfigHelp() {
  std::string help = "Repeatable.";
  for (const PassOption& option : passOptions())
    help += fmt::format("\n{}: {}", option.name, option.help);
  return help;
}

/// The flags that make another command see the same tasks.
std::string shellWordsOf(const CLI::App& command, const ModelFlags& flags,
                         const std::string& config) {
  std::string words =
      shellWord(flags.path) + (config.empty() ? "" : " --config " + shellWord(config));
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group() != kModelGroup && option->get_group() != kAttributeGroup) continue;
    const char separator = option->get_expected_max() == 0 ? '=' : ' ';
    for (const std::string& value : option->results()) {
      const bool isNegated = !option->get_fnames().empty() && value == "false";
      words += isNegated ? " --" + option->get_fnames()[0]
                         : fmt::format(" --{}{}{}", option->get_single_name(), separator,
                                       shellWord(value));
    }
  }
  return words;
}

void requireKnownKey(const CLI::App& command, const std::string& key) {
  const CLI::App* root = &command;
  while (root->get_parent() != nullptr) root = root->get_parent();
  std::vector<std::string> known{"targets"};
  for (const char* name : {"tune", "compile", "run"}) {
    for (const CLI::Option* option : root->get_subcommand(name)->get_options())
      std::ranges::copy(option->get_lnames(), std::back_inserter(known));
  }
  for (const char* name : {"help", "config", "print-config"}) std::erase(known, name);
  require(contains(known, key), "unknown key {}; {}", quote(key), suggestNearest(key, known));
}

/// A key of another command is left for that one.
Origins applyFlagDefaults(CLI::App& command, const ConfigFile& file, BuildRequest& request) {
  Origins origins;
  const size_t typedAttributes = request.attributes.size();
  for (const auto& [key, values] : file.flags) {
    requireKnownKey(command, key);
    CLI::Option* option = command.get_option_no_throw("--" + key);
    if (option == nullptr || !option->empty()) continue;
    require(
        !file.isUninvited || !contains(kFlagsThatStartPrograms, key),
        "{} starts a program, and hone found this file by itself; if you trust it, add --config {}",
        quote(key), shellWord(file.path));
    try {
      const bool isList = option->get_group() == kAttributeGroup;
      // A key such as no-check-indices is the opposite of its flag.
      const bool isNegated = option->check_fname(key) && values.size() == 1;
      option
          ->add_result(isNegated ? std::vector{option->get_flag_value(key, values[0])}
                       : isList  ? std::vector{join(values, ",")}
                                 : values)
          ->run_callback();
    } catch (const CLI::Error& error) {
      fail("{}: {}", quote(key), error.what());
    }
    origins[option] = file.path;
  }
  for (AttributeValue& value : std::span(request.attributes).subspan(typedAttributes)) {
    value.origin = file.path;
    value.isFallback = true;
  }
  return origins;
}

std::optional<Setting> overlay(const std::string& flag, const std::string& text,
                               const std::optional<Setting>& lower) {
  if (text.empty()) return lower;
  Setting setting =
      withContext("--" + flag, [&] { return Setting::fromText(flag, text, "--" + flag); });
  if (lower) setting.inherit(*lower);
  return setting;
}

void applySettings(const CLI::App& command, const ConfigFile& file, ModelFlags& flags) {
  BuildRequest& request = flags.build;
  request.targets = file.targets;
  if (command.count("--target") > 0) {
    request.targets =
        withContext("--target", [&] { return parseTargets(flags.target, "--target"); });
    for (Setting& target : request.targets) {
      for (const Setting& lower : file.targets) target.inherit(lower);
    }
  } else if (file.targets.size() == 1 && print(file.targets[0]) == "llvm" &&
             file.targets[0].notices().empty()) {
    request.targets.clear();
  }
  if (const CLI::Option* cores = command.get_option_no_throw("--num-cores");
      cores != nullptr && !cores->empty()) {
    if (request.targets.empty()) request.targets.emplace_back("target", "llvm");
    request.targets.back().set("num-cores", cores->results().back(), "--num-cores");
  }
  request.executor = overlay("executor", flags.executor, file.executor);
  request.runtime = overlay("runtime", flags.runtime, file.runtime);
  const std::vector<std::string> typed = request.passConfig;
  for (const std::string& setting : file.passConfig) {
    const std::string name = setting.substr(0, setting.find('=') + 1);
    if (std::ranges::none_of(typed, [&](const std::string& one) { return one.starts_with(name); }))
      request.passConfig.push_back(setting);
  }
}

void printRow(const std::string& key, const std::string& value, const std::string& origin) {
  fmt::print("{}\n", printable(fmt::format("{:56} # {}", key + " = " + value, origin)));
}

void printAttributes(const Setting& setting) {
  const Kind& kind = setting.kind();
  for (const Attribute& attribute : kind.attributes) {
    const std::string name(attribute.name);
    if (!setting.text(name).empty()) {
      printRow(fmt::format("{}-{}-{}", kind.flag(), kind.name, name), setting.text(name),
               setting.has(name) ? setting.given().at(name).origin : "default");
    }
  }
}

void printConfig(const CLI::App& command, const ModelFlags& flags, const ConfigFile& file,
                 const Origins& origins) {
  const BuildConfig config =
      configure(flags.build, flags.path.empty() ? IrModule() : loadModel(flags).module);
  for (const std::string& notice : config.notices) note(notice);
  fmt::print("# configuration: {}\n", file.path.empty() ? "none" : printable(file.path));
  std::vector<std::string> kinds(config.targets.size());
  std::ranges::transform(config.targets, kinds.begin(),
                         [](const Setting& one) { return std::string(one.kind().name); });
  printRow("target", join(kinds, ","), config.targets.back().origin());
  for (const Setting& target : config.targets) printAttributes(target);
  for (const Setting& setting : {config.executor, config.runtime}) {
    printRow(std::string(setting.kind().flag()), std::string(setting.kind().name),
             setting.origin());
    printAttributes(setting);
  }
  for (const std::string& setting : flags.build.passConfig)
    printRow("pass-config", setting,
             contains(command.get_option("--pass-config")->results(), setting) ? "--pass-config"
                                                                               : file.path);
  for (const CLI::Option* option : command.get_options()) {
    const std::string& name = option->get_single_name();
    const bool isShown =
        contains(split("target executor runtime pass-config config print-config", " "), name);
    if (isShown || option->get_positional() || option->get_group().empty() ||
        option->get_group() == kAttributeGroup)
      continue;
    if (!option->empty()) {
      printRow(name, join(option->results(), ","),
               origins.contains(option) ? origins.at(option) : "--" + name);
    } else if (!option->get_default_str().empty()) {
      printRow(name, option->get_default_str(), "default");
    }
  }
  fmt::print("# resulting in: {}, link-params {}, format {}\n", print(config.target),
             config.context[kFuseLinkParams],
             config.format == PackageFormat::SharedLibrary ? "so" : "mlf");
}

}  // namespace

void addImportFlags(CLI::App& command, ModelFlags& flags) {
  const auto add = [&](const std::string& name, auto& variable, const std::string& help) {
    return command.add_option(name, variable, help)->group(kModelGroup)->allow_extra_args(false);
  };
  add("--input-shapes", flags.inputShapes, "Binds symbolic dimensions: \"a:[1,3,224,224] b:[1]\"");
  add("--dim", flags.dimensions,
      "Repeatable. The extent or the range of a dimension, by its name or as INPUT[AXIS]")
      ->type_name("NAME=N|MIN..MAX");
  add("--state", flags.states,
      "Repeatable. Outputs that the next run reads as inputs: 'present.*=past.*'")
      ->type_name("OUTPUT=INPUT");
  add("--max-extent", flags.maxExtent,
      "The bound of extents that depend on data, where the graph gives none")
      ->type_name("N");
  add("--input-value", flags.inputValues,
      "Repeatable. Makes an input a constant: rate=16000, or scales=0.5,1")
      ->type_name("NAME=V");
  add("--output-names", flags.outputNames,
      "Cuts the graph at these tensors, which become its outputs")
      ->type_name("NAME,...");
  add("--signature", flags.signature, "The signature of a TFLite model to compile")
      ->type_name("KEY");
  command
      .add_flag("--keep-variables,!--no-keep-variables", flags.keepsVariables,
                "TFLite's variable tensors keep their values between runs (on by default)")
      ->group(kModelGroup);
}

void addModelFlags(CLI::App& command, ModelFlags& flags, std::string& config,
                   const std::string& modelName) {
  BuildRequest& build = flags.build;
  CLI::Option* model =
      command.add_option(modelName, flags.path, "An ONNX or TFLite file, or hone's IR text")
          ->required();
  command.add_option("--config", config, "A configuration: a path, or a name on the search path")
      ->type_name("NAME");
  command.add_flag_callback(
      "--print-config", [model] { model->required(false); },
      "Print each setting and where it came from, and stop");
  const auto add = [&](const std::string& name, auto& variable, const std::string& help) {
    return command.add_option(name, variable, help)->group(kModelGroup)->allow_extra_args(false);
  };
  add("--model-format", flags.format, "Refuse a file of another format")
      ->type_name("onnx|tflite|relay");
  addImportFlags(command, flags);
  add("--target", flags.target,
      "Such as \"llvm -mcpu=znver3\" or cmsis-nn,c; or JSON, or a .json file")
      ->type_name(kindNames("target"));
  add("--executor", flags.executor, "graph; aot for a microcontroller")
      ->type_name(kindNames("executor"));
  add("--runtime", flags.runtime, "cpp has threads; crt needs no heap and no system")
      ->type_name(kindNames("runtime"));
  add("--pass-config", build.passConfig, passConfigHelp())->type_name("NAME=VALUE");
  command
      .add_flag_function(
          "--check-indices,!--no-check-indices",
          [&build](int64_t sign) {
            build.passConfig.push_back(fmt::format("{}={:d}", kCheckIndices.name, sign > 0));
          },
          "End a run with an error at a bad index, length or divisor (on by default)")
      ->group(kModelGroup);
  command
      .add_flag_function(
          "--last-logits",
          [&build](int64_t sign) {
            build.passConfig.push_back(fmt::format("{}={:d}", kLastLogits.name, sign > 0));
          },
          "Compute the first output for its last position alone")
      ->group(kModelGroup);
  command
      .add_option_function<std::string>(
          "--precision",
          [&build](const std::string& word) {
            build.passConfig.push_back(fmt::format("{}={}", kPrecision.name, word));
          },
          "Round the operands of all products to this, without measuring the error")
      ->check(CLI::IsMember(split(kPrecision.words, " ")).description(""))
      ->type_name(join(split(kPrecision.words, " "), "|"))
      ->group(kModelGroup);
  add("-O,--opt-level", build.optLevel, "0 fuses nothing")
      ->check(CLI::Range(0, 3).description(""))
      ->type_name("0|1|2|3")
      ->capture_default_str();
  add("--disabled-pass", build.disabledPasses, "Passes to skip")->delimiter(',')->type_name("A,B");
  add("--cross-compiler", build.compiler, "The C compiler that links, and compiles the c target");
  add("--cross-compiler-options", build.compilerOptions, "Its options, between spaces");
  addAttributeFlags(command, build);
}

bool completeFlags(CLI::App& command, ModelFlags& flags, const std::string& config) {
  flags.shellWords = shellWordsOf(command, flags, config);
  const ConfigFile file = readConfig(config);
  const Origins origins =
      withContext(file.path, [&] { return applyFlagDefaults(command, file, flags.build); });
  applySettings(command, file, flags);
  if (command.count("--print-config") == 0) return true;
  printConfig(command, flags, file, origins);
  return false;
}

}  // namespace hone::cli
