# Writes OUTPUT, a C++ file that holds the text of each file in SOURCES. Run with cmake -P.
set(entries "")
foreach(path IN LISTS SOURCES)
  get_filename_component(name "${path}" NAME)
  file(READ "${path}" text)
  string(APPEND entries "    {\"${name}\", R\"source(${text})source\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"compiler/codegen/c/runtime_sources.h\"
namespace hone {
std::span<const SourceFile> runtimeSources() {
  static const SourceFile kSources[] = {
${entries}  };
  return kSources;
}
}
")
