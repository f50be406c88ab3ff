"""The search and its drop-ins."""

from functools import partial

import monotonic_align
import monotonic_alignment_search
import peers
import torch
from harness import Case

import monalign
from monalign.dropin import delightful, glow, jets, nemo, super_mas, vits


def cases(batch, goal):
    """`goal(target)` is the target on shapes that have one, and 1 on the others."""
    scores, mask, lengths = batch.scores, batch.mask, batch.lengths
    flipped, flipped_mask = scores.mT.contiguous(), mask.mT.contiguous()
    array, probabilities = scores.numpy()[:, None], scores.exp()[:, None]
    array_lengths = {name: each.numpy() for name, each in lengths.items()}
    in_out = batch.tokens.numpy(), batch.frames.numpy()
    optional = (torch.arange(scores.shape[2]) % 7 > 4).expand(len(scores), -1).contiguous()

    def search(values=scores, **keywords):
        return lambda: monalign.search(values, **(lengths | keywords))

    def case(name, ours, theirs, target=1):
        is_lean = name.startswith("search") and goal(12) > 1
        return Case(
            name, batch.shape, ours, theirs, goal(target), scores.nbytes / 20 if is_lean else None
        )

    by_vits = {"VITS's Cython": lambda: monotonic_align.maximum_path(scores, mask)}
    by_glow = {
        "Glow's Cython": lambda: monotonic_alignment_search.maximum_path(flipped, flipped_mask)
    }
    by_nemo = {"NeMo's numba": lambda: peers.nemo().b_mas(array, *in_out)}
    everyone = by_vits | by_glow

    yield case("search, torch", search(), everyone, 12)
    yield case("search, NumPy", search(array[:, 0], **array_lengths), everyone, 12)
    yield case("search against NeMo's b_mas", search(array[:, 0], **array_lengths), by_nemo)
    for dtype in (torch.float16, torch.bfloat16, torch.float64):
        yield case(f"search, {dtype}", search(scores.to(dtype)), by_vits)
    if goal(0.5) != 1:
        yield case("search against one read, torch", search(), {"scores.sum()": scores.sum}, 0.5)
        ours = search(array[:, 0], **array_lengths)
        yield case("search against one read, NumPy", ours, {"scores.sum()": array.sum}, 0.5)
        yield case("search, transposed view", search(flipped.mT), {"contiguous": search()}, 0.5)
        yield case("search, optional tokens", search(optional=optional), {"none": search()}, 0.5)

    for name, function in {
        "glow.maximum_path": glow.maximum_path,
        "super_mas.maximum_path": super_mas.maximum_path,
        "super_mas.maximum_path1": super_mas.maximum_path1,
    }.items():
        yield case(name, partial(function, flipped, flipped_mask), by_glow, 5)
    masked = flipped, batch.tokens, batch.frames
    by_comparison = {"comparison with lengths": partial(peers.compared_mask, *masked)}
    yield case("glow.mask_from_lens", partial(glow.mask_from_lens, *masked), by_comparison)
    yield case("vits.maximum_path", lambda: vits.maximum_path(scores, mask), by_vits, 5)
    yield case("nemo.b_mas", lambda: nemo.b_mas(array, *in_out), by_nemo, 5)
    by_nemo = {"NeMo's numba": lambda: peers.nemo().mas_width1(array[0, 0])}
    yield case("nemo.mas_width1", partial(nemo.mas_width1, array[0, 0]), by_nemo)
    soft = probabilities, batch.tokens, batch.frames
    by_logs = {"NeMo's, after a log": lambda: peers.nemo().binarize_attention_parallel(*soft)}
    yield case(
        "nemo.binarize_attention_parallel",
        lambda: nemo.binarize_attention_parallel(*soft),
        by_logs,
        5,
    )
    yield case(
        "delightful.b_mas", lambda: delightful.b_mas(probabilities.numpy(), *in_out), by_logs, 5
    )
    decoded = scores, batch.tokens, batch.frames
    by_espnet = {"ESPnet's": lambda: peers.espnet().viterbi_decode(*decoded)}
    yield case("jets.viterbi_decode", lambda: jets.viterbi_decode(*decoded), by_espnet, 5)
