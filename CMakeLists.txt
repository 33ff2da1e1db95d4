cmake_minimum_required(VERSION 3.25)
project(hone VERSION 0.3.0 LANGUAGES C CXX)

option(HONE_BUILD_TESTS "Build the tests and the benchmarks" OFF)
option(HONE_BUILD_PYTHON "Build the Python package" OFF)
option(HONE_BUILD_PROVIDER "Build the provider for ONNX Runtime, if its headers can be had" ON)
option(HONE_WORKER_ONLY "Build hone-worker alone, which needs no libraries" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Every kind of build has the same flags, so that pip finds its objects in the compiler cache.
set(CMAKE_C_FLAGS_RELEASE -O2)
set(CMAKE_CXX_FLAGS_RELEASE -O2)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

find_program(CCACHE ccache)
if(CCACHE)
  # With a base folder, checkouts in different places share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER
    ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
include_directories(${PROJECT_SOURCE_DIR})

# Compiles the given C++ files of each folder as one unit. Apart, they spend most of their time on the
# same headers and templates.
function(hone_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes every file that a unit includes for a header.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# A library of the C++ files in the current folder and in the given subfolders.
function(hone_library name)
  set(patterns *.cpp)
  foreach(folder IN LISTS ARGN)
    list(APPEND patterns ${folder}/*.cpp)
  endforeach()
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} STATIC ${sources})
  hone_unite(${name} ${sources})
endfunction()

# Writes a Python script as a string literal, NAME.inc, for a Python that need not have hone's package.
function(hone_embed_script path folder)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  cmake_path(GET path STEM name)
  file(READ ${path} script)
  file(CONFIGURE OUTPUT ${folder}/${name}.inc CONTENT "R\"python(@script@)python\"\n" @ONLY)
endfunction()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
add_subdirectory(tuner/worker)
if(HONE_WORKER_ONLY)
  install(TARGETS hone-worker)
  return()
endif()

include(cmake/Dependencies.cmake)
add_subdirectory(compiler)
add_subdirectory(extract)
add_subdirectory(database)
add_subdirectory(costmodel)
add_subdirectory(search)
add_subdirectory(tuner)
include(cmake/Install.cmake)
if(HONE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
