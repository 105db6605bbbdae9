"""A network as a list of layers, and the ONNX graphs that are written from it."""
