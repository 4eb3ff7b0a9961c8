"""Portable C99 for any compiler."""

from edgewright.describe import Chip, Core


def chip() -> Chip:
    return Chip(cores=[Core("c99")])
