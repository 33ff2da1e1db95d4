hone_library(hone_costmodel)
target_link_libraries(hone_costmodel PUBLIC hone_compiler PRIVATE Eigen3::Eigen hone::xgboost)
