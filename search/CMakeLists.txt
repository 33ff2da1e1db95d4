hone_library(hone_search rules strategies)
target_link_libraries(hone_search PUBLIC hone_compiler hone_costmodel PRIVATE TBB::tbb)
