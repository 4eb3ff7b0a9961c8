"""Fine-tuning, with PyTorch."""
