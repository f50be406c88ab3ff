"""The size classes: for each, a kernel is compiled once."""

# The block that holds a row, with the frames in a tile and the warps that keep it in registers.
# By whether the kernel sums, and whether its scores are float64.
CLASSES = {
    (False, False): {
        128: (16, 4),
        256: (16, 8),
        512: (16, 8),
        1024: (16, 16),
        2048: (4, 16),
        4096: (2, 8),
    },
    (False, True): {256: (8, 8), 1024: (4, 16)},
    (True, False): {128: (8, 4), 256: (8, 8), 512: (8, 16), 1024: (8, 16), 2048: (4, 16)},
    (True, True): {256: (4, 8), 1024: (2, 16)},
}
_REGISTERS = 65_536


class Unusable(RuntimeError):
    """Triton could not build or launch a kernel."""


def most_tokens(itemsize: int, summed: bool) -> int:
    return max(CLASSES[summed, itemsize == 8])


def plan(tokens: int, itemsize: int, summed: bool) -> dict[str, int]:
    classes = CLASSES[summed, itemsize == 8]
    block = next(each for each in classes if each >= tokens)
    tile, warps = classes[block]
    # A block has its multiprocessor to itself; by default the assembler would spill to fit two.
    registers = min(_REGISTERS // (32 * warps), 255)
    return {"BLOCK": block, "TILE": tile, "num_warps": warps, "num_stages": 1, "maxnreg": registers}
