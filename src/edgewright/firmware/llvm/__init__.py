"""LLVM IR as text that can be changed. llvmlite checks it, and runs LLVM's own passes."""
