find_package(benchmark REQUIRED)

add_library(hone_bench_workloads STATIC workloads.cpp)
target_link_libraries(hone_bench_workloads PUBLIC hone_tuner)
add_dependencies(hone_bench_workloads hone-worker)

add_executable(hone-bench main.cpp)
target_link_libraries(hone-bench PRIVATE hone_bench_workloads benchmark::benchmark)

add_executable(hone-search-study search_study.cpp)
target_link_libraries(hone-search-study PRIVATE hone_bench_workloads CLI11::CLI11)

add_executable(hone-duel-study duel_study.cpp)
target_link_libraries(hone-duel-study PRIVATE hone_bench_workloads CLI11::CLI11)

add_executable(hone-scale scale.cpp)
target_link_libraries(hone-scale PRIVATE hone_bench_workloads)
