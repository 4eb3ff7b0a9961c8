"""From models to hardware: a search of designs, and RTL from a description."""
