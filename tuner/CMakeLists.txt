hone_library(hone_tuner device measure apply task job recipe fleet report session engine)
target_link_libraries(hone_tuner
  PUBLIC hone_compiler hone_extract hone_database hone_costmodel hone_search
  PRIVATE Eigen3::Eigen TBB::tbb)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(hone ${cli_sources})
hone_unite(hone ${cli_sources})
target_link_libraries(hone PRIVATE hone_tuner CLI11::CLI11)
target_compile_definitions(hone PRIVATE HONE_VERSION="${PROJECT_VERSION}")
add_dependencies(hone hone-worker)

hone_embed_script(cli/reference_runtime.py ${CMAKE_CURRENT_BINARY_DIR}/scripts)
target_include_directories(hone PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/scripts)

# hone looks for its configurations in ../share/hone/configs.
file(GLOB configs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cli cli/configs/*.json)
foreach(config IN LISTS configs)
  configure_file(cli/${config} ${PROJECT_BINARY_DIR}/share/hone/${config} COPYONLY)
endforeach()

add_subdirectory(api)
if(HONE_BUILD_PROVIDER)
  add_subdirectory(provider)
endif()
if(HONE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
