from pathlib import Path

from hone import _native


def provider_library() -> str:
    """The path of the library for `onnxruntime.register_execution_provider_library`."""
    path = Path(__file__).with_name("libhone_provider.so")
    if not path.exists():
        raise _native.Error(
            "this hone was built without ONNX Runtime's headers, so it has no provider; install it "
            "again where conda-forge can be reached, or with HONE_ONNXRUNTIME_ROOT set to a folder "
            "that has conda-forge's onnxruntime-cpp 1.24 or later"
        )
    return str(path)
