include(${PROJECT_SOURCE_DIR}/cmake/OnnxRuntimeHeaders.cmake)
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  return()
endif()

# It calls ONNX Runtime only through the table that it is handed, so it links against none.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(hone_provider MODULE ${sources})
hone_unite(hone_provider ${sources})
target_include_directories(hone_provider SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_compile_definitions(hone_provider PRIVATE ORT_API_MANUAL_INIT)
target_link_libraries(hone_provider PRIVATE hone_api hone::onnx)
# Its threads and its handlers of forks outlive a host's dlclose().
target_link_options(hone_provider PRIVATE LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(hone_provider PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(hone_provider hone)
if(SKBUILD)
  install(TARGETS hone_provider DESTINATION .)
else()
  install(TARGETS hone_provider DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
