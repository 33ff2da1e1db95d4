find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /tests/fuzz/)
add_executable(hone-tests ${sources})
hone_unite(hone-tests ${sources})
target_link_libraries(hone-tests PRIVATE hone_tuner GTest::gtest_main GTest::gmock ${CMAKE_DL_LIBS})
# The time goes into hone itself, so optimizing the tests would only slow the build.
target_compile_options(hone-tests PRIVATE -O0)
add_dependencies(hone-tests hone-worker)

add_executable(hone-fuzz fuzz/main.cpp)
target_link_libraries(hone-fuzz PRIVATE hone_tuner)

# A test builds this against an installation. Here it gets its warnings and its lint.
add_library(hone_example OBJECT ${PROJECT_SOURCE_DIR}/docs/example/tune_and_run.cpp)
target_link_libraries(hone_example PRIVATE libhone)

include(GoogleTest)
gtest_discover_tests(hone-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
