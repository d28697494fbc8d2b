"""Turns a run of PyTorch code into the steps of a defined operator."""
