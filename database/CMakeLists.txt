hone_library(hone_database)
target_link_libraries(hone_database PUBLIC hone_compiler PRIVATE SQLite::SQLite3)
target_compile_definitions(hone_database PRIVATE HONE_VERSION="${PROJECT_VERSION}")
