find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(TBB REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(LibArchive REQUIRED)
find_package(Protobuf REQUIRED)

# For libraries whose CMake packages are missing, or pull in far more than hone uses.
function(hone_find_library target header)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "" "NAMES;HINTS")
  find_path(${target}_INCLUDE_DIR ${header} HINTS ${ARG_HINTS} PATH_SUFFIXES include REQUIRED)
  find_library(${target}_LIBRARY NAMES ${ARG_NAMES} HINTS ${ARG_HINTS} PATH_SUFFIXES lib REQUIRED)
  add_library(hone::${target} UNKNOWN IMPORTED)
  set_target_properties(hone::${target} PROPERTIES
    IMPORTED_LOCATION ${${target}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${target}_INCLUDE_DIR})
endfunction()

set(HONE_LLVM_ROOT /usr/lib/llvm-19 CACHE PATH "Where LLVM 19 is installed")
hone_find_library(llvm llvm/IR/IRBuilder.h NAMES LLVM-19 LLVM HINTS ${HONE_LLVM_ROOT})
hone_find_library(xgboost xgboost/c_api.h NAMES xgboost)
hone_find_library(xxhash xxhash.h NAMES xxhash)
hone_find_library(onnx onnx/onnx_pb.h NAMES onnx_proto)
target_compile_definitions(hone::onnx INTERFACE ONNX_ML=1 ONNX_NAMESPACE=onnx)
target_link_libraries(hone::onnx INTERFACE protobuf::libprotobuf)
