# Sets ONNXRUNTIME_INCLUDE_DIR to the headers under HONE_ONNXRUNTIME_ROOT, or else to those of
# conda-forge's onnxruntime-cpp, which are the same for every CPU. Without any, it only warns.
set(HONE_ONNXRUNTIME_ROOT "$ENV{HONE_ONNXRUNTIME_ROOT}" CACHE PATH "Where ONNX Runtime 1.24 or later is installed")
set(root ${HONE_ONNXRUNTIME_ROOT})
if(NOT root)
  set(root ${PROJECT_SOURCE_DIR}/build/onnxruntime)
  set(package onnxruntime-cpp-1.24.2-hc421db2_0_cpu)
  if(NOT EXISTS ${root}/include)
    set(work ${CMAKE_CURRENT_BINARY_DIR}/download)
    file(DOWNLOAD https://conda.anaconda.org/conda-forge/linux-64/${package}.conda ${work}/package
      INACTIVITY_TIMEOUT 30 TIMEOUT 300)
    file(SHA256 ${work}/package hash)
    if(hash STREQUAL b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c)
      file(ARCHIVE_EXTRACT INPUT ${work}/package DESTINATION ${work})
      file(ARCHIVE_EXTRACT INPUT ${work}/pkg-${package}.tar.zst DESTINATION ${root} PATTERNS include)
    endif()
    file(REMOVE_RECURSE ${work})
  endif()
endif()

find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h PATHS ${root}/include
  PATH_SUFFIXES onnxruntime onnxruntime/core/session NO_DEFAULT_PATH)
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  message(WARNING "The provider for ONNX Runtime is left out, since ${root} lacks its headers. "
    "Set HONE_ONNXRUNTIME_ROOT to a folder that has conda-forge's onnxruntime-cpp 1.24 or later.")
endif()
