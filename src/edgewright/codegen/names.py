"""Users' names, made safe for C."""

import re

from edgewright.errors import InputError
from edgewright.ir.kernel import fresh_name

# The keywords of C and C++ (the header may be included from either), and the generated code's own words.
_RESERVED = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const const_cast
consteval constexpr constinit continue co_await co_return co_yield decltype default delete do double dynamic_cast else
enum explicit export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return short signed
sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef typeid typename
typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq
linux unix i386 errno stdin stdout stderr complex imaginary noreturn math_errhandling state arena memory
"""
_MAX_LENGTH = 40


class Identifiers:
    """Gives out distinct lower-case identifiers, which can clash with no macro, type or generated function."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix.lower()
        self._taken = set(_RESERVED.split())

    def fresh(self, name: str, fallback: str) -> str:
        stem = re.sub(r"[^a-z0-9]+", "_", name.lower())[:_MAX_LENGTH].strip("_")
        if not stem[:1].isalpha() or stem.startswith(("ew_", "insn_", "layer_", f"{self._prefix}_")):
            stem = f"{fallback}_{stem}".rstrip("_")
        return fresh_name(stem + "ensor" * stem.endswith("_t"), self._taken)


def in_comment(text: str, length: int = 100) -> str:
    """Text that can neither end a comment, nor start one, nor continue a line."""
    shown = re.sub(r"[^A-Za-z0-9 _.,:;+\-=()\[\]/]", "_", text)
    return shown if len(shown) <= length else f"{shown[: length - 3]}..."


def require_prefix(name: str) -> None:
    well_formed = isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name)
    if not well_formed or name.lower() in ("ew", "stdint", "math", "board"):
        raise InputError(
            f"{name!r} cannot name the library: use up to 40 letters, digits and underscores, such as 'kws'"
        )
