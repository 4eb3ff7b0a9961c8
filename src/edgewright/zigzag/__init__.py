"""ZigZag, KU Leuven's mapper for accelerators: models and chips in its terms, and its mappings as pins."""
