"""Turns calls seen elsewhere, in a PyTorch script or an ONNX model, into cases."""
