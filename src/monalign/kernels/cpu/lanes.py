"""A vector of 16 numbers for numba, with operators, masked memory access and shuffles.

LLVM splits a vector over whatever registers the CPU has. Loops over these vectors have no scalar
tails, which at the lengths of speech would cost more than the rest of the row.

A scalar operand is broadcast in the vector's own type. `where` and the shuffles also take tuples
of vectors. Indices are never checked, and run along an array's last axis.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from monalign.kernels.cpu.compiling import inline

LANES = 16
# How far to prefetch. The CPU's own prefetcher stops at each page, and torch's pages are small.
ROWS_AHEAD = 8

Vector: TypeAlias = Any


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


MASK = VectorType(types.boolean)
_INT32 = ir.IntType(32)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, LANES))


class Emitter:
    """Writes the LLVM code for one call of an operation."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result = signature.args, signature.return_type

    def operand(self, position: int, vector: Any) -> Any:
        """The argument at `position` as `vector`, broadcast if it is a scalar."""
        value, given = self.values[position], self.types[position]
        if not isinstance(given, types.Number | types.Boolean):
            return value
        lane = self.context.cast(self.builder, value, given, vector.dtype)
        empty = ir.Constant(self.context.get_value_type(vector), ir.Undefined)
        first = self.builder.insert_element(empty, lane, _INT32(0))
        return self.shuffle(first, empty, [0] * LANES)

    def shuffle(self, low: Any, high: Any, picks: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(
            low, high, ir.VectorType(_INT32, len(picks))(list(picks))
        )

    def each(self, emit: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
        """Apply `emit` to two vectors, or member by member to two tuples of vectors."""
        if isinstance(self.result, VectorType):
            return emit(first, second)
        members = (cgutils.unpack_tuple(self.builder, value) for value in (first, second))
        return self.context.make_tuple(self.builder, self.result, list(map(emit, *members)))

    def greater(self, first: Any, second: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", first, second), first, second)

    def fold(self, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine the lanes of the first argument into one value."""
        vector = self.values[0]
        for step in (8, 4, 2, 1):
            partners = self.shuffle(vector, vector, [lane ^ step for lane in range(LANES)])
            vector = combine(vector, partners)
        return self.builder.extract_element(vector, _INT32(0))

    def address(self) -> Any:
        """The address of `array[index]`, for a call that starts with those two arguments."""
        array = self.context.make_array(self.types[0])(self.context, self.builder, self.values[0])
        index = [(self.values[1], self.types[1])]
        if isinstance(self.types[1], types.BaseTuple):
            members = cgutils.unpack_tuple(self.builder, self.values[1])
            index = list(zip(members, self.types[1], strict=True))
        offsets = [self.context.cast(self.builder, *part, types.intp) for part in index]
        lane = cgutils.get_item_pointer(self.context, self.builder, self.types[0], array, offsets)
        vector = self.context.get_value_type(VectorType(self.types[0].dtype))
        return self.builder.bitcast(lane, vector.as_pointer())

    def call(self, name: str, dtype: Any, result: Any, arguments: Sequence[Any]) -> Any:
        """Call LLVM's intrinsic `name` for vectors of `dtype`."""
        lane = f"{'f' if isinstance(dtype, types.Float) else 'i'}{dtype.bitwidth}"
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(
            self.builder.module, signature, f"llvm.{name}.v{LANES}{lane}"
        )
        return self.builder.call(function, arguments)


def operation(typer: Callable[..., Any]) -> Callable[[Callable[[Emitter], Any]], Any]:
    """Define an operation by its code; `typer` maps its argument types to its result type."""

    def define(emit: Callable[[Emitter], Any]) -> Any:
        type_callable(emit)(lambda _context: typer)
        lower_builtin(emit, types.VarArg(types.Any))(lambda *call: emit(Emitter(*call)))
        return emit

    return define


def _vector_among(*operands: Any) -> Any:
    vectors = (each for each in operands if isinstance(each, VectorType | types.UniTuple))
    return next(vectors, None)


def _define_operator(function: Any, on_floats: str | None, on_integers: str | None) -> None:
    compares = on_floats in ("<", "<=", ">", ">=", "==", "!=")

    def typer(left: Any, right: Any) -> Any:
        if not isinstance(left, VectorType) and not isinstance(right, VectorType):
            return None
        return MASK if compares else _vector_among(left, right)

    def lower(*call: Any) -> Any:
        code = Emitter(*call)
        vector = _vector_among(*code.types)
        left, right = code.operand(0, vector), code.operand(1, vector)
        floats = isinstance(vector.dtype, types.Float)
        if compares:
            compare = code.builder.fcmp_ordered if floats else code.builder.icmp_signed
            return compare(on_floats, left, right)
        return getattr(code.builder, str(on_floats if floats else on_integers))(left, right)

    type_callable(function)(lambda _context: typer)
    for pair in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *pair)(lower)


for _definition in (
    (operator.add, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.truediv, "fdiv", None),
    (operator.and_, None, "and_"),
    (operator.or_, None, "or_"),
    (operator.lshift, None, "shl"),
    (operator.lt, "<", None),
    (operator.gt, ">", None),
    (operator.ge, ">=", None),
    (operator.eq, "==", None),
):
    _define_operator(*_definition)


@operation(lambda like, value: VectorType(like.dtype))
def splat(code: Emitter) -> Any:
    """`splat(like, value)`: `value` in every lane, in the type of an array or vector."""
    return code.operand(1, code.result)


@operation(lambda mask, chosen, other: _vector_among(chosen, other))
def where(code: Emitter) -> Any:
    """`where(mask, chosen, other)`, lane by lane."""
    chosen, other = code.operand(1, code.result), code.operand(2, code.result)
    return code.each(lambda *pair: code.builder.select(code.values[0], *pair), chosen, other)


@operation(lambda first, second: _vector_among(first, second))
def maximum(code: Emitter) -> Any:
    """`maximum(first, second)`; `second` where either is NaN."""
    return code.greater(code.operand(0, code.result), code.operand(1, code.result))


@operation(lambda vector: vector.dtype)
def add_lanes(code: Emitter) -> Any:
    """`add_lanes(vector)`: the sum of its lanes."""
    return code.fold(code.builder.fadd)


@operation(lambda vector: vector.dtype)
def greatest_lane(code: Emitter) -> Any:
    """`greatest_lane(vector)`, for a vector without NaN."""
    return code.fold(code.greater)


@operation(lambda vector: vector)
def lane_numbers(code: Emitter) -> Any:
    """`lane_numbers(like)`: 0 to 15."""
    return code.values[0].type(list(range(LANES)))


@operation(lambda count: MASK)
def below(code: Emitter) -> Any:
    """`below(count)`: the mask of the first `count` lanes."""
    lanes = ir.VectorType(_INT32, LANES)(list(range(LANES)))
    return code.builder.icmp_signed("<", lanes, code.operand(0, VectorType(types.int32)))


@operation(lambda start, stop: MASK)
def between(code: Emitter) -> Any:
    """`between(start, stop)`: the mask of the lanes in `range(start, stop)`."""
    lanes = ir.VectorType(_INT32, LANES)(list(range(LANES)))
    start, stop = (code.operand(position, VectorType(types.int32)) for position in (0, 1))
    compare = code.builder.icmp_signed
    return code.builder.and_(compare(">=", lanes, start), compare("<", lanes, stop))


@operation(lambda mask: types.uint16)
def bits(code: Emitter) -> Any:
    """`bits(mask)`: lane k as bit k."""
    return code.builder.bitcast(code.values[0], ir.IntType(LANES))


@inline
def every(mask: Vector) -> bool:
    return bool(bits(mask) == 0xFFFF)


@operation(lambda array, index: VectorType(array.dtype))
def load(code: Emitter) -> Any:
    """`load(array, index)`: the 16 values from `array[index]` on."""
    return code.builder.load(code.address(), align=1)


@operation(lambda array, index, mask, fill: VectorType(array.dtype))
def load_masked(code: Emitter) -> Any:
    """`load_masked(array, index, mask, fill)`: touches no memory outside the mask."""
    fill = code.operand(3, code.result)
    arguments = [code.address(), _INT32(1), code.values[2], fill]
    return code.call("masked.load", code.result.dtype, fill.type, arguments)


@operation(lambda array, index, vector: types.none)
def store(code: Emitter) -> Any:
    """`store(array, index, vector)`: the reverse of `load`."""
    code.builder.store(code.values[2], code.address(), align=1)
    return code.context.get_dummy_value()


@operation(lambda array, index, vector, mask: types.none)
def store_masked(code: Emitter) -> Any:
    """`store_masked(array, index, vector, mask)`: touches no memory outside the mask."""
    arguments = [code.values[2], code.address(), _INT32(1), code.values[3]]
    code.call("masked.store", code.types[0].dtype, ir.VoidType(), arguments)
    return code.context.get_dummy_value()


@inline
def store_first(array: Any, index: Any, vector: Vector, count: int) -> None:
    """Store at most `count` lanes. A whole vector goes without a mask, which is faster."""
    if count >= LANES:
        store(array, index, vector)
    else:
        store_masked(array, index, vector, below(count))


@operation(lambda array, index: types.none)
def prefetch(code: Emitter) -> Any:
    """`prefetch(array, index)`: start moving a line to the second cache. Any index is safe."""
    address = code.builder.bitcast(code.address(), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(code.builder.module, signature, "llvm.prefetch.p0")
    code.builder.call(function, [address, _INT32(0), _INT32(2), _INT32(1)])
    return code.context.get_dummy_value()


def _shuffle(picks: Sequence[int]) -> Any:
    """An operation on (low, high) that picks 16 of their 32 lanes."""

    @operation(lambda low, high: low)
    def shuffle(code: Emitter) -> Any:
        return code.each(lambda low, high: code.shuffle(low, high, picks), *code.values)

    return shuffle


previous_lanes = _shuffle(range(LANES - 1, 2 * LANES - 1))  # Of `high`, whose lane -1 is in `low`.
next_lanes = _shuffle(range(1, LANES + 1))  # Of `low`, whose lane 16 is in `high`.


@operation(lambda target, index, block, column: types.none)
def store_transposed(code: Emitter) -> Any:
    """`store_transposed(target, index, block, column)`: 16 columns of `block`'s 16 rows, as rows.

    The loads put each group of four values in its place, so no shuffle crosses such a group:
    those that do are slow without AVX-512.
    """
    builder, corner = code.builder, code.address()
    target, block = (
        code.context.make_array(code.types[position])(code.context, builder, code.values[position])
        for position in (0, 2)
    )
    quarter = ir.VectorType(corner.type.pointee.element, 4).as_pointer()

    def row_of(array: Any, first: Any, row: int, pointer: Any) -> Any:
        stride = builder.extract_value(array.strides, 0)
        return cgutils.pointer_add(builder, first, builder.mul(stride, stride.type(row)), pointer)

    def joined(low: Any, high: Any) -> Any:
        return code.shuffle(low, high, range(2 * low.type.count))

    def in_groups(low: Any, high: Any, picks: Sequence[int]) -> Any:
        return code.shuffle(low, high, [group + pick for group in (0, 4, 8, 12) for pick in picks])

    for column in range(0, LANES, 4):
        first = builder.gep(block.data, [builder.add(code.values[3], code.values[3].type(column))])
        parts = [builder.load(row_of(block, first, row, quarter), align=1) for row in range(LANES)]
        a, b, c, d = (
            joined(joined(*parts[row : row + 8 : 4]), joined(*parts[row + 8 :: 4]))
            for row in range(4)
        )
        for half, zipped in enumerate([(0, 16, 1, 17), (2, 18, 3, 19)]):
            low, high = in_groups(a, b, zipped), in_groups(c, d, zipped)
            for row, picks in enumerate([(0, 1, 16, 17), (2, 3, 18, 19)], column + 2 * half):
                address = row_of(target, corner, row, corner.type)
                builder.store(in_groups(low, high, picks), address, align=1)
    return code.context.get_dummy_value()
