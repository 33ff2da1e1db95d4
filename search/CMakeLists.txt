hone_library(hone_search rules strategies graph)
target_link_libraries(hone_search PUBLIC hone_compiler hone_costmodel PRIVATE TBB::tbb)
