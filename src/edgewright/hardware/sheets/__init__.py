"""What is told of an accelerator."""
