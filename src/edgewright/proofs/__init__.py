"""`verify`: evidence that emitted code computes its model, and that a description is sound."""
