find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/tests/(api|cases|fuzz|races)/")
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

add_executable(hone-library-tests api/library_test.cpp)
target_link_libraries(hone-library-tests PRIVATE libhone GTest::gtest_main GTest::gmock)
target_compile_options(hone-library-tests PRIVATE -O0)
target_compile_definitions(hone-library-tests PRIVATE
  HONE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

# No program can have this sanitizer and another.
if(NOT CMAKE_C_FLAGS_DEBUG MATCHES -fsanitize)
  add_executable(hone-pool-races races/pool_races.cpp ${PROJECT_SOURCE_DIR}/compiler/runtime/pool.c)
  target_link_libraries(hone-pool-races PRIVATE GTest::gtest_main Threads::Threads)
  target_compile_options(hone-pool-races PRIVATE -fsanitize=thread -g1)
  target_compile_definitions(hone-pool-races PRIVATE HONE_VISIT_QUEUE=countQueueVisit)
  target_link_options(hone-pool-races PRIVATE -fsanitize=thread)
  # GCC's sanitizer cannot start where the kernel randomizes addresses as widely as new ones do.
  add_test(NAME PoolRaces COMMAND setarch -R $<TARGET_FILE:hone-pool-races>)
endif()

include(GoogleTest)
gtest_discover_tests(hone-library-tests DISCOVERY_MODE PRE_TEST)
set(slow DotProducts.* */NarrowLayers.Sampled* Chain.Sampled* EvolutionarySearch.Beats*
  *.InCEqualsTheInterpreter/* *LostNode.* FleetTuning.* Ranges.Sampled* *.RandomSteps* */hangs
  Winograd.EqualsTheDirect* VectorAxis.AnyGives* ShortFunctions.* Strategies.AreSeeded*
  */Encodings.*)
list(JOIN slow : slow)
gtest_discover_tests(hone-tests TEST_FILTER -${slow} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
gtest_discover_tests(hone-tests TEST_FILTER ${slow} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
  PROPERTIES LABELS slow)
