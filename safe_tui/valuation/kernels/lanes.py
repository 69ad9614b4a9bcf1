"""Vectors of 64 or 8 lanes, which numba's own vectoriser cannot keep in registers.

These are LLVM's portable vector types: each CPU gets the widest instructions that it has. An
array here is contiguous and is indexed as if it were flat.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.datamodel.models import PrimitiveModel
from numba.core.datamodel.registry import register_default
from numba.core.extending import intrinsic

from safe_tui.valuation.kernels import LANES

_VECTOR = ir.VectorType(ir.IntType(32), LANES)
_EIGHT = ir.VectorType(ir.IntType(32), 8)
_EIGHT_WORDS = ir.VectorType(ir.IntType(64), 8)

_untyped: Any = (types.Type, PrimitiveModel, register_default, intrinsic)
_Type, _Model, _register_model, _intrinsic = _untyped


def _vector_type(name: str, vector: Any) -> Any:
    """numba pickles a type by the name of its class, so the class is put in this module."""
    globals()[name] = kind = type(name, (_Type,), {"__module__": __name__})
    _register_model(kind)(lambda manager, own: _Model(manager, own, vector))
    return kind(name)


_lanes = _vector_type("LanesType", _VECTOR)
_eight = _vector_type("EightType", _EIGHT)
_words = _vector_type("WordsType", _EIGHT_WORDS)


def _operation(result: Any, arity: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function that emits LLVM code callable from kernels. Arrays reach it as pointers."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            plain = [
                context.make_array(kind)(context, builder, argument).data
                if isinstance(kind, types.Array)
                else context.cast(builder, argument, kind, types.int64)
                if isinstance(kind, types.Integer)
                else argument
                for kind, argument in zip(signature.args, arguments, strict=True)
            ]
            return emit(builder, *plain) or context.get_dummy_value()

        typers = {  # numba reads the number of arguments from the function that types them
            1: lambda _, a: (result(a), generate),
            2: lambda _, a, b: (result(a, b), generate),
            3: lambda _, a, b, c: (result(a, b, c), generate),
            4: lambda _, a, b, c, d: (result(a, b, c, d), generate),
        }
        operation: Callable[..., Any] = _intrinsic(typers[arity])
        return operation

    return define


def _address(builder: Any, array: Any, index: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(array, [index]), vector.as_pointer())


def _splat(builder: Any, number: Any, vector: Any) -> Any:
    zeros = ir.Constant(vector, None)
    first = builder.insert_element(zeros, builder.trunc(number, ir.IntType(32)), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, zeros)


def _add_in_place(builder: Any, address: Any, vector: Any) -> None:
    builder.store(builder.add(builder.load(address, align=4), vector), address, align=4)


@_operation(_lanes, 2)
def load(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(_address(builder, array, index, _VECTOR), align=4)


@_operation(_lanes, 1)
def splat(builder: Any, number: Any) -> Any:
    """One number in every lane."""
    return _splat(builder, number, _VECTOR)


@_operation(_lanes, 2)
def above(builder: Any, left: Any, right: Any) -> Any:
    """A mask: -1 in the lanes where `left` is the greater, and 0 in the others."""
    return builder.sext(builder.icmp_signed(">", left, right), _VECTOR)


@_operation(_lanes, 2)
def either(builder: Any, left: Any, right: Any) -> Any:
    return builder.or_(left, right)


@_operation(_lanes, 2)
def add(builder: Any, left: Any, right: Any) -> Any:
    return builder.add(left, right)


@_operation(types.int64, 1)
def bits(builder: Any, mask: Any) -> Any:
    """A mask as one bit per lane."""
    flags = builder.icmp_signed("<", mask, ir.Constant(_VECTOR, None))
    return builder.bitcast(flags, ir.IntType(LANES))


@_operation(types.int64, 1)
def count_bits(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@_operation(_eight, 1)
def splat_eight(builder: Any, number: Any) -> Any:
    return _splat(builder, number, _EIGHT)


@_operation(_eight, 4)
def tally_eight(builder: Any, tally: Any, array: Any, index: Any, number: Any) -> Any:
    """Add the signs of `number - array[index : index + 8]`, for an array of int32."""
    theirs = builder.load(_address(builder, array, index, _EIGHT), align=4)
    ours = _splat(builder, number, _EIGHT)
    below, over = (builder.sext(builder.icmp_signed(way, ours, theirs), _EIGHT) for way in "<>")
    return builder.add(tally, builder.sub(below, over))


@_operation(types.int64, 1)
def sum_eight(builder: Any, tally: Any) -> Any:
    words = builder.sext(tally, _EIGHT_WORDS)
    return reduce(
        builder.add, (builder.extract_element(words, ir.IntType(32)(i)) for i in range(8))
    )


@_operation(types.int64, 1)
def if_negative(builder: Any, word: Any) -> Any:
    """-1 or 0, hidden from the compiler, which would turn such a mask into a branch."""
    mask = builder.ashr(word, word.type(63))
    return builder.asm(ir.FunctionType(word.type, [word.type]), "", "=r,0", [mask], False)


@_operation(types.void, 3)
def add_to(builder: Any, array: Any, index: Any, lanes: Any) -> None:
    _add_in_place(builder, _address(builder, array, index, _VECTOR), lanes)


@_operation(_words, 2)
def load_words(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(_address(builder, array, index, _EIGHT_WORDS), align=8)


@_operation(_words, 2)
def add_words(builder: Any, left: Any, right: Any) -> Any:
    return builder.add(left, right)


@_operation(types.void, 3)
def store_words(builder: Any, array: Any, index: Any, words: Any) -> None:
    builder.store(words, _address(builder, array, index, _EIGHT_WORDS), align=8)


@_operation(types.void, 4)
def add_eight(builder: Any, target: Any, index: Any, source: Any, start: Any) -> None:
    """`target[index : index + 8] += source[start : start + 8]`, for arrays of int64."""
    words = builder.load(_address(builder, source, start, _EIGHT_WORDS), align=8)
    _add_in_place(builder, _address(builder, target, index, _EIGHT_WORDS), words)
