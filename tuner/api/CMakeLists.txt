file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(hone_api OBJECT ${sources})
hone_unite(hone_api ${sources})
target_link_libraries(hone_api PUBLIC hone_tuner)
target_include_directories(hone_api PUBLIC ${PROJECT_SOURCE_DIR}/compiler/support)
target_compile_definitions(hone_api PUBLIC HONE_INTERNAL PRIVATE HONE_VERSION="${PROJECT_VERSION}")
if(SKBUILD)
  return()
endif()

add_library(libhone SHARED)
target_link_libraries(libhone PRIVATE hone_api)
target_link_options(libhone PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_features(libhone INTERFACE cxx_std_20)
target_include_directories(libhone INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/compiler/support>)
set_target_properties(libhone PROPERTIES
  OUTPUT_NAME hone
  EXPORT_NAME hone
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(libhone hone hone-worker)
