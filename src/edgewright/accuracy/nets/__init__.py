"""A float model as plain steps, read from the IR and written as ONNX."""
