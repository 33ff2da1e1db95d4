"""hone as a provider inside ONNX Runtime."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hone
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from conftest import assert_close, floats, reference
from text_models import model_of
