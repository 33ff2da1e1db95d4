find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE installed_nanobind OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
# pip has nanobind in a new folder each time, where the compiler cache would not know it again.
cmake_path(GET installed_nanobind PARENT_PATH installed_nanobind)
file(COPY ${installed_nanobind} DESTINATION .)
set(nanobind_DIR ${CMAKE_CURRENT_BINARY_DIR}/nanobind/cmake)
find_package(nanobind CONFIG REQUIRED)

# With python/ of the build folder on its path, Python can import the package without installing it.
set(package ${PROJECT_BINARY_DIR}/python/hone)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/hone hone/*.py hone/py.typed)
file(GLOB earlier_links ${package}/*.py)
file(REMOVE ${earlier_links} ${package}/py.typed)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/hone/${module} ${package}/${module} SYMBOLIC)
endforeach()
set(export_script ${PROJECT_SOURCE_DIR}/compiler/frontend/torch_export.py)
file(CREATE_LINK ${export_script} ${package}/_torch_export.py SYMBOLIC)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)

# torch.compile finds its back ends by their entry points, which pyproject.toml has for a wheel.
file(WRITE ${package}_build.dist-info/METADATA "Name: hone-build\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${package}_build.dist-info/entry_points.txt
  "[torch_dynamo_backends]\nhone = hone._torch_backend:compile_graph\n")

if(TARGET hone_provider)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib/libhone_provider.so ${package}/libhone_provider.so SYMBOLIC)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS NB_DOMAIN hone ${sources})
hone_unite(_native ${sources})
target_link_libraries(_native PRIVATE hone_api)
target_link_options(_native PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(_native hone)
nanobind_add_stub(_native_stub MODULE _native OUTPUT ${package}/_native.pyi PYTHON_PATH ${package}
  DEPENDS _native)

if(SKBUILD)
  install(TARGETS _native DESTINATION .)
  install(FILES ${package}/_native.pyi DESTINATION .)
  install(FILES ${export_script} DESTINATION . RENAME _torch_export.py)
endif()
