cmake_minimum_required(VERSION 3.25)
project(hone VERSION 0.1.0 LANGUAGES C CXX)

option(HONE_BUILD_TESTS "Build the tests and the benchmarks" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  # With a base folder, checkouts in different places share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER
    ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

include(cmake/Dependencies.cmake)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
include_directories(${PROJECT_SOURCE_DIR})

# A library of the C++ files in the current folder and in the given subfolders.
function(hone_library name)
  set(patterns *.cpp)
  foreach(folder IN LISTS ARGN)
    list(APPEND patterns ${folder}/*.cpp)
  endforeach()
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} STATIC ${sources})
endfunction()

add_subdirectory(compiler)
add_subdirectory(extract)
add_subdirectory(database)
add_subdirectory(costmodel)
add_subdirectory(search)
add_subdirectory(tuner)
if(HONE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
