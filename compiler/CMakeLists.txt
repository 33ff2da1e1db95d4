# hone embeds the runtime that it links into every model: as C, and compiled for this machine. That
# takes none of this build's flags, since a package must run on any CPU of its target.
file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.c)
file(GLOB_RECURSE runtime_files CONFIGURE_DEPENDS runtime/*)
set(prebuilt_folder ${CMAKE_CURRENT_BINARY_DIR}/runtime)
set(linked cpu_features executor mapping oldest_math params pool quota shared_params sites
  status_text)
list(TRANSFORM linked APPEND .c OUTPUT_VARIABLE linked_sources)
list(TRANSFORM linked APPEND .o OUTPUT_VARIABLE prebuilt)
list(APPEND prebuilt oldest_threads.so)
list(TRANSFORM prebuilt PREPEND ${prebuilt_folder}/)
file(MAKE_DIRECTORY ${prebuilt_folder})

set(embedded ${CMAKE_CURRENT_BINARY_DIR}/runtime_sources.cpp)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -E copy ${runtime_files} .
  COMMAND ${CMAKE_C_COMPILER} @runtime.flags -O2 -c ${linked_sources}
  COMMAND ${CMAKE_C_COMPILER} @oldest_threads.flags
  COMMAND ${CMAKE_COMMAND} "-DFILES=${runtime_files};${prebuilt}" -DOUTPUT=${embedded}
          -P ${PROJECT_SOURCE_DIR}/cmake/EmbedFiles.cmake
  WORKING_DIRECTORY ${prebuilt_folder}
  DEPENDS ${runtime_files} ${PROJECT_SOURCE_DIR}/cmake/EmbedFiles.cmake
  VERBATIM)

set(generated ${PROJECT_BINARY_DIR}/generated)
set(schema ${CMAKE_CURRENT_SOURCE_DIR}/frontend/tflite/schema.fbs)
add_custom_command(OUTPUT ${generated}/schema_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums --reflect-types -o ${generated} ${schema}
  DEPENDS ${schema}
  VERBATIM)

hone_embed_script(frontend/torch_export.py ${generated})

hone_library(hone_compiler support target loops graph ops rounding schedule external passes
  frontend/compose frontend frontend/onnx frontend/tflite codegen/llvm codegen/c codegen executable package driver)
target_sources(hone_compiler PRIVATE ${runtime_sources} ${embedded} ${generated}/schema_generated.h)
target_include_directories(hone_compiler SYSTEM PRIVATE ${generated} ${HEADER_ONLY_DIRS})
target_link_libraries(hone_compiler
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE hone::llvm hone::onnx hone::xxhash Eigen3::Eigen LibArchive::LibArchive TBB::tbb
          ${CMAKE_DL_LIBS})

# These loops touch every weight and every reference value; at -O2 GCC leaves them scalar.
set_source_files_properties(loops/interpreter.cpp loops/evaluate.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

# No number is parsed from text there, so FlatBuffers needs only its headers.
set_source_files_properties(frontend/tflite/named_options.cpp
  PROPERTIES COMPILE_DEFINITIONS FLATBUFFERS_LOCALE_INDEPENDENT=0)
