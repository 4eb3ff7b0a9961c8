"""Errors that a user can cause. Any other exception is a fault in the compiler."""


class EdgewrightError(Exception):
    """The base of every error that a user can cause. The message names the cause and the remedy."""


class ModelError(EdgewrightError):
    """The model cannot be read, or uses something that the compiler cannot honour."""


class Unsupported(ModelError):
    """One operator cannot be honoured. Importers gather these, and report them together."""


class IllShaped(Unsupported):
    """An operator's operands have shapes that do not go together. In a branch, this becomes a fault at run time."""


class InTraining(Unsupported):
    """The node behaves as it does in training, which another export mends."""


class NeedsConstant(ModelError):
    """`inputs` decide a shape, an axis or a count, and so must be fixed at compile time."""

    def __init__(self, message: str, inputs: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.inputs = inputs


class RunFault(EdgewrightError):
    """The generated code returned one of its named faults."""


class InputError(EdgewrightError):
    """Data or an option does not fit the model."""


class TargetError(EdgewrightError):
    """The target is unknown or badly described, or the model does not fit it."""


class ToolchainError(EdgewrightError):
    """The C compiler, or a package that it needs, cannot be used."""


class SimulationError(EdgewrightError):
    """The simulated program strayed or did not stop."""
