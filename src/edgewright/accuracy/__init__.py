"""Trading accuracy for cost: quantising, pruning and tuning. Everything here goes to the compiler as ONNX."""
