# The worker takes a few files of compiler/ rather than its library, so that it starts at once, and
# builds for a board with nothing but a C++ compiler.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(compiler ${PROJECT_SOURCE_DIR}/compiler)
add_executable(hone-worker ${sources} ${compiler}/support/machine.cpp
  ${compiler}/runtime/cpu_features.c ${compiler}/runtime/pool.c ${compiler}/runtime/quota.c)
target_link_libraries(hone-worker PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
