find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(hone-bench ${sources})
target_link_libraries(hone-bench PRIVATE hone_tuner benchmark::benchmark)
add_dependencies(hone-bench hone-worker)
