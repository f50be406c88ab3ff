"""The kinds of array that the conformance tests run on."""

from dataclasses import dataclass

import numpy as np
import torch


@dataclass
class Backend:
    """`put` makes this backend's array from NumPy's, keeping the strides where it can."""

    name: str
    device: str | None

    @property
    def is_slow(self):
        return self.name == "interpreter"

    def put(self, array):
        if array is None or self.device is None:
            return array
        array = np.asarray(array)
        if min(array.strides, default=0) < 0:
            array = array.copy()
        return torch.from_numpy(array).to(self.device)

    def call(self, function, scores, **keywords):
        moved = {
            key: self.put(value) if isinstance(value, np.ndarray) else value
            for key, value in keywords.items()
        }
        return function(self.put(scores), **moved)


def get(array):
    return array.numpy(force=True) if isinstance(array, torch.Tensor) else np.asarray(array)


def ragged(rng, batch, frames, tokens, optional_share=0.0):
    """Lengths and optional flags for which every item has a path; the first item is full."""
    token_lengths = rng.integers(1, tokens + 1, batch)
    frame_lengths = rng.integers(token_lengths, frames + 1)
    frame_lengths[0], token_lengths[0] = frames, tokens
    optional = rng.random((batch, tokens)) < optional_share if optional_share else None
    return {"frame_lengths": frame_lengths, "token_lengths": token_lengths, "optional": optional}


def items(scores, lattice):
    """Each item's own scores and flags, without the padding."""
    for item, matrix in enumerate(scores):
        frames, tokens = lattice["frame_lengths"][item], lattice["token_lengths"][item]
        flags = lattice.get("optional")
        yield (
            matrix[:frames, :tokens],
            np.zeros(tokens, bool) if flags is None else flags[item, :tokens],
        )


def fill_padding(scores, lattice, value):
    filled = np.full_like(scores, value)
    for target, (matrix, _) in zip(filled, items(scores, lattice), strict=True):
        target[: matrix.shape[0], : matrix.shape[1]] = matrix
    return filled


LAYOUTS = {
    "transposed": lambda scores: np.ascontiguousarray(scores.swapaxes(1, 2)).swapaxes(1, 2),
    "sliced": lambda scores: np.pad(scores, ((0, 0), (1, 2), (3, 1)))[:, 1:-2, 3:-1],
    "stepped": lambda scores: scores.repeat(2, axis=2)[:, :, ::2],
    "reversed": lambda scores: scores[:, ::-1, ::-1].copy()[:, ::-1, ::-1],
    "batch last": np.asfortranarray,
}
