"""Whether the time that a routine takes, in its binary, can depend on a secret."""
