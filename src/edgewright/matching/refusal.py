import math


class Refused(Exception):
    """One way to run a kernel does not work. The message is the reason, as the user will read it."""

    def __init__(self, reason: str, distance: float = math.inf) -> None:
        super().__init__(reason)
        self.distance = distance  # by how much it missed, where that can be told
