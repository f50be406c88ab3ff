"""Floating-point functions on vectors: exp, log and the 16-bit formats."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from monalign.kernels.cpu.compiling import inline
from monalign.kernels.cpu.lanes import (
    LANES,
    Emitter,
    Vector,
    VectorType,
    every,
    maximum,
    operation,
    splat,
    where,
)

LN2 = math.log(2)
# ln 2 in two parts; the first is exact in float32.
_LN2_HIGH = 0.693145751953125
_LN2_LOW = 1.4286068203094172321e-6
# Below 2 to this power a term changes no sum, and products of two such terms stay normal.
NEGLIGIBLE_EXPONENT = -60

# numba has no 16-bit floats, so these integer types stand for them.
FLOAT16, BFLOAT16 = np.dtype(np.int16), np.dtype(np.uint16)


def _layout(code: Emitter) -> tuple[Any, int, int]:
    """For the first argument: the integer vector of its size, its fraction's bits, its bias."""
    info = np.finfo(str(code.types[0].dtype))
    return ir.VectorType(ir.IntType(info.bits), LANES), info.nmant, info.maxexp - 1


def _constant(vector: Any, value: float) -> Any:
    return vector([value] * LANES)


@operation(lambda factor, other, term: factor)
def multiply_add(code: Emitter) -> Any:
    """`multiply_add(factor, other, term)`, rounded once where the CPU can."""
    operands = [code.operand(position, code.result) for position in range(3)]
    return code.call("fmuladd", code.result.dtype, operands[0].type, operands)


@operation(lambda values: values)
def _rounded(code: Emitter) -> Any:
    return code.call("rint", code.result.dtype, code.values[0].type, code.values)


@operation(lambda exponents: exponents)
def _exponent_field(code: Emitter) -> Any:
    """2 to whole exponents of normal numbers; anything for other input."""
    integers, fraction_bits, bias = _layout(code)
    builder, floats = code.builder, code.values[0].type
    in_low_bits = builder.fadd(code.values[0], _constant(floats, 2.0**fraction_bits + bias))
    field = builder.shl(builder.bitcast(in_low_bits, integers), _constant(integers, fraction_bits))
    return builder.bitcast(field, floats)


@operation(lambda values: types.UniTuple(values, 2))
def split(code: Emitter) -> Any:
    """`split(values)`: mantissas from 0.7 to 1.42, and exponents, for normal numbers."""
    integers, fraction_bits, _ = _layout(code)
    builder, floats = code.builder, code.values[0].type
    pattern = builder.bitcast(code.values[0], integers)
    lowest = builder.bitcast(_constant(floats, math.sqrt(0.5)), integers)
    exponent = builder.ashr(builder.sub(pattern, lowest), _constant(integers, fraction_bits))
    mantissa = builder.sub(pattern, builder.shl(exponent, _constant(integers, fraction_bits)))
    narrow = builder.trunc(exponent, ir.VectorType(ir.IntType(32), LANES))
    parts = [builder.bitcast(mantissa, floats), builder.sitofp(narrow, floats)]
    return code.context.make_tuple(builder, code.result, parts)


def _series(coefficient: Callable[[int], float], float32_terms: int, float64_terms: int) -> Any:
    """By Estrin's scheme, whose steps wait for each other less than Horner's."""

    @operation(lambda values: values)
    def series(code: Emitter) -> Any:
        power, dtype = code.values[0], code.result.dtype
        count = float32_terms if dtype == types.float32 else float64_terms
        terms = [_constant(power.type, coefficient(order)) for order in range(count)]
        while len(terms) > 1:
            terms = [
                code.call("fmuladd", dtype, power.type, [high, power, low])
                for low, high in zip(terms[::2], terms[1::2], strict=False)
            ] + terms[len(terms) & -2 :]
            power = code.builder.fmul(power, power)
        return terms[0]

    return series


_exp_near_zero = _series(lambda power: 1 / math.factorial(power), 8, 14)
_exp2_near_zero = _series(lambda power: LN2**power / math.factorial(power), 7, 14)
_atanh_ratio_of_square = _series(lambda power: 1 / (2 * power + 1), 5, 11)


@inline
def power_of_two(exponents: Vector) -> Vector:
    """2 to whole exponents of at most 0; exactly 0 for negligible ones and NaN."""
    return where(exponents > NEGLIGIBLE_EXPONENT, _exponent_field(exponents), 0)


@inline
def split_exp(values: Vector) -> tuple[Vector, Vector]:
    """exp(values) as a factor near 1 and a whole exponent of 2, so it never overflows."""
    exponents = _rounded(values * (1 / LN2))
    rest = multiply_add(exponents, -_LN2_LOW, multiply_add(exponents, -_LN2_HIGH, values))
    # For -inf and for values too large to have a fraction, the exponent says it all.
    return _exp_near_zero(where(maximum(rest, 0 - rest) < 1, rest, 0)), exponents


@inline
def exp2(values: Vector) -> Vector:
    """For values of at most 0; exactly 0 where the result is negligible, and for NaN."""
    values = maximum(values, NEGLIGIBLE_EXPONENT)
    exponents = _rounded(values)
    return _exp2_near_zero(values - exponents) * power_of_two(exponents)


@inline
def _log_of_normal(values: Vector, doublings: Vector) -> Vector:
    """log(values / 2^doublings)"""
    mantissas, exponents = split(values)
    ratio = (mantissas - 1) / (mantissas + 1)
    of_mantissas = (ratio + ratio) * _atanh_ratio_of_square(ratio * ratio)
    return multiply_add(exponents - doublings, LN2, of_mantissas)


@inline
def log(values: Vector) -> Vector:
    normal = values >= 2.0**-126  # For float32; scaling does float64 no harm.
    if every(normal & (values < np.inf)):
        return _log_of_normal(values, 0)
    scaled = where(normal, values, values * 2.0**64)
    logs = _log_of_normal(scaled, where(normal, splat(values, 0), 64))
    logs = where(values < np.inf, logs, values)
    return where(values > 0, logs, where(values == 0, values - np.inf, np.nan))


@operation(lambda raw: raw if isinstance(raw.dtype, types.Float) else VectorType(types.float32))
def decode(code: Emitter) -> Any:
    """`decode(raw)`: float32 for FLOAT16 and BFLOAT16; other floats as they are."""
    builder, raw, dtype = code.builder, code.values[0], code.types[0].dtype
    if isinstance(dtype, types.Float):
        return raw
    integers, floats = ir.VectorType(ir.IntType(32), LANES), ir.VectorType(ir.FloatType(), LANES)
    if dtype == types.uint16:
        shifted = builder.shl(builder.zext(raw, integers), _constant(integers, 16))
        return builder.bitcast(shifted, floats)
    if "+f16c" in code.context.codegen().magic_tuple()[2]:
        return builder.fpext(builder.bitcast(raw, ir.VectorType(ir.HalfType(), LANES)), floats)
    # Without that instruction, LLVM's conversion calls a library function that may be missing.
    wide = builder.sext(raw, integers)
    size = builder.and_(wide, _constant(integers, 0x7FFF))
    is_finite = builder.icmp_signed("<", size, _constant(integers, 0x7C00))
    rebias = builder.select(
        is_finite, _constant(integers, 112 << 23), _constant(integers, 224 << 23)
    )
    normal = builder.add(builder.shl(size, _constant(integers, 13)), rebias)
    subnormal = builder.fmul(builder.sitofp(size, floats), _constant(floats, 2.0**-24))
    is_subnormal = builder.icmp_signed("<", size, _constant(integers, 0x400))
    magnitude = builder.select(is_subnormal, builder.bitcast(subnormal, integers), normal)
    sign = builder.and_(wide, _constant(integers, -(2**31)))
    return builder.bitcast(builder.or_(magnitude, sign), floats)
