"""A static model of a data cache: misses from loop nests alone, in a time that trip counts do not change."""

from edgewright.locality.prediction import predict

__all__ = ["predict"]
