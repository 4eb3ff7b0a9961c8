"""Back ends for other frameworks: ONNX's `Backend`, and `torch.compile`."""
