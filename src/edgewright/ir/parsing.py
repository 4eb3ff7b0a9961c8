"""Parsing MLIR's text, with mistakes reported by line."""

import re

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.dialects.func import Func
from xdsl.parser import Parser, ParserState
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRLexer

from edgewright.errors import EdgewrightError
from edgewright.ir.control import FLOW
from edgewright.ir.layers import KERNEL
from edgewright.ir.nn import NN


class _Lexer(MLIRLexer):
    # xDSL's own pattern backtracks, and takes exponential time over a string that is not closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')


def context(allow_unregistered: bool = False) -> Context:
    """Knows the dialects of every stage, so that printed IR can be parsed."""
    known = Context(allow_unregistered)
    for dialect in Builtin, Func, NN, KERNEL, FLOW:
        known.load_dialect(dialect)
    return known


def parse(name: str, text: str, known: Context, error: type[EdgewrightError]) -> ModuleOp:
    parser = None
    try:
        parser = Parser(known, "", name)
        parser._parser_state = ParserState(_Lexer(Input(text, name)))
        return parser.parse_module()
    except MemoryError:
        raise
    except Exception as problem:  # an attribute's own checks may raise anything
        located = isinstance(problem, ParseError)
        position = problem.span.start if isinstance(problem, ParseError) else parser.pos if parser else 0
        message = problem.msg if located else f"{type(problem).__name__}: {problem}"  # type: ignore[attr-defined]
        line = text.count("\n", 0, position) + 1
        raise error(f"{name}:{line}: {str(message).strip().rstrip('.')[:400]}: correct that line") from None
