"""The compiler's forms: scalars, kernels, loops, operators, their xDSL dialects, and the evaluator."""
