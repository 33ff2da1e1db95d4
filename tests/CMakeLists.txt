find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /tests/fuzz/)
add_executable(hone-tests ${sources})
target_link_libraries(hone-tests PRIVATE hone_tuner GTest::gtest_main GTest::gmock ${CMAKE_DL_LIBS})
# The time goes into hone itself, so optimizing the tests would only slow the build.
target_compile_options(hone-tests PRIVATE -O0)
add_dependencies(hone-tests hone-worker)

add_executable(hone-fuzz fuzz/main.cpp)
target_link_libraries(hone-fuzz PRIVATE hone_tuner)

include(GoogleTest)
gtest_discover_tests(hone-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
