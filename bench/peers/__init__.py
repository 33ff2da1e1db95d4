"""Compares hone with ONNX Runtime, OpenVINO and TVM's MetaSchedule."""
