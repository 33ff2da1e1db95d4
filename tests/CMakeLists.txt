find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/tests/(cases|fixtures|fuzz)/")
add_executable(hone-tests ${sources})
hone_unite(hone-tests ${sources})
target_link_libraries(hone-tests PRIVATE hone_tuner GTest::gtest_main GTest::gmock hone::onnx
  ${CMAKE_DL_LIBS})
target_include_directories(hone-tests SYSTEM PRIVATE ${HEADER_ONLY_DIRS})
# The time goes into hone itself, so optimizing the tests would only slow the build.
target_compile_options(hone-tests PRIVATE -O0)
add_dependencies(hone-tests hone-worker)

add_executable(hone-case cases/main.cpp)
target_link_libraries(hone-case PRIVATE hone_compiler)

add_executable(hone-fuzz fuzz/main.cpp)
target_link_libraries(hone-fuzz PRIVATE hone_tuner)

# A test builds this against an installation. Here it gets its warnings and its lint.
add_library(hone_example OBJECT ${PROJECT_SOURCE_DIR}/docs/example/tune_and_run.cpp)
target_link_libraries(hone_example PRIVATE libhone)

# Tests build the release's programs as users would. Here they get their warnings and their lint.
set(programs fixtures/release-0.1/programs)
add_library(hone_released_programs OBJECT ${programs}/cpp_api.cpp)
target_link_libraries(hone_released_programs PRIVATE libhone)

include(GoogleTest)
set(slow DotProducts.* */NarrowLayers.Sampled* Chain.Sampled* EvolutionarySearch.Beats* *.InCEqualsTheInterpreter/* *LostNode.*
  FleetTuning.NodesShare* Ranges.Sampled*)
list(JOIN slow : slow)
gtest_discover_tests(hone-tests TEST_FILTER -${slow} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
gtest_discover_tests(hone-tests TEST_FILTER ${slow} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
  PROPERTIES LABELS slow)
