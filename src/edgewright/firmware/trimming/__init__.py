"""`firmware trim`: a program specialised for its fixed arguments, variables and files."""
