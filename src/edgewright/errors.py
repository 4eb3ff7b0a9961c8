"""Errors that a user can cause. Any other exception is a fault in the compiler."""


class EdgewrightError(Exception):
    """The base of every error that a user can cause. The message names the cause and the remedy."""


class ModelError(EdgewrightError):
    """The model cannot be read, or uses something that the compiler cannot honour."""


class Unsupported(ModelError):
    """One operator cannot be honoured. Importers gather these, and report them together."""


class InputError(EdgewrightError):
    """Data or an option does not fit the model."""


class TargetError(EdgewrightError):
    """The target is unknown or badly described, or the model does not fit it."""


class ToolchainError(EdgewrightError):
    """The C compiler, or a package that it needs, cannot be used."""


class SimulationError(EdgewrightError):
    """The simulated program strayed or did not stop."""
