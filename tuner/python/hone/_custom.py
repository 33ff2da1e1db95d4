"""The ONNX operators that the user has defined."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hone import _native

Types = Sequence[tuple[str, Sequence[int]] | None]
"""The element type and the shape of each input of a node."""

_definitions: dict[str, Callable[[Types, Mapping[str, Any]], tuple[str, str]]] = {}


def register(op_type: str, convert: Callable[[Types, Mapping[str, Any]], str]) -> None:
    def text_or_refusal(types: Types, attributes: Mapping[str, Any]) -> tuple[str, str]:
        # The importer puts the node's name in front of a refusal.
        try:
            return convert(types, attributes), ""
        except _native.Error as error:
            return "", str(error)

    _definitions[op_type] = text_or_refusal


def definitions() -> dict[str, Callable[[Types, Mapping[str, Any]], tuple[str, str]]]:
    return dict(_definitions)
