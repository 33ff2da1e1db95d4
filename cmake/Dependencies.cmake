# All that is missing is named at once, with the way to get it: under pip, little else is shown.
set(missing "")
foreach(package IN ITEMS fmt nlohmann_json CLI11 Eigen3 TBB SQLite3 LibArchive Protobuf)
  find_package(${package})
  if(NOT ${package}_FOUND)
    list(APPEND missing ${package})
  endif()
endforeach()

macro(hone_find kind variable name)
  cmake_language(CALL find_${kind} ${variable} NAMES ${name} ${ARGN})
  if(NOT ${variable})
    list(APPEND missing ${name})
  endif()
endmacro()

hone_find(program FLATC flatc)
hone_find(path FLATBUFFERS_DIR flatbuffers/flatbuffers.h)
hone_find(path GEMMLOWP_DIR gemmlowp/fixedpoint/fixedpoint.h)
set(HEADER_ONLY_DIRS ${FLATBUFFERS_DIR} ${GEMMLOWP_DIR})

# For libraries whose CMake packages are missing, or pull in far more than hone uses.
macro(hone_find_library target header)
  cmake_parse_arguments(ARG "" "" "NAMES;HINTS" ${ARGN})
  hone_find(path ${target}_INCLUDE_DIR ${header} HINTS ${ARG_HINTS} PATH_SUFFIXES include)
  hone_find(library ${target}_LIBRARY ${ARG_NAMES} HINTS ${ARG_HINTS} PATH_SUFFIXES lib)
  add_library(hone::${target} UNKNOWN IMPORTED)
  set_target_properties(hone::${target} PROPERTIES
    IMPORTED_LOCATION ${${target}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${target}_INCLUDE_DIR})
endmacro()

set(HONE_LLVM_ROOT /usr/lib/llvm-19 CACHE PATH "Where LLVM 19 is installed")
hone_find_library(llvm llvm/IR/IRBuilder.h NAMES LLVM-19 LLVM HINTS ${HONE_LLVM_ROOT})
hone_find_library(xgboost xgboost/c_api.h NAMES xgboost)
hone_find_library(xxhash xxhash.h NAMES xxhash)
hone_find_library(onnx onnx/onnx_pb.h NAMES onnx_proto)

if(missing)
  list(JOIN missing ", " names)
  message(FATAL_ERROR "hone cannot find ${names}. On Debian 12, Ubuntu 24.04 or later, "
    "scripts/dependencies in hone's source installs all that it needs.")
endif()
target_compile_definitions(hone::onnx INTERFACE ONNX_ML=1 ONNX_NAMESPACE=onnx)
target_link_libraries(hone::onnx INTERFACE protobuf::libprotobuf)
