"""Turns ONNX models into cases: one for each distinct node, and defined operators for several."""
