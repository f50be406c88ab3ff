"""The rest of an alignment step; forward and backward wherever there is a gradient."""

from functools import partial

import peers
import torch
from harness import Case, with_backward

import monalign
from monalign import nn
from monalign.dropin import espnet, glow, jets, nemo, speechain, vits

CHANNELS = 256
# The broadcast norm holds several float32 values for each cell and channel.
MOST_BROADCAST_CELLS = 1_400_000


def _case(batch, goal, name, ours, theirs, target=1, leaves=()):
    if leaves:
        ours = with_backward(ours, *leaves)
        theirs = {peer: with_backward(function, *leaves) for peer, function in theirs.items()}
    return Case(name, batch.shape, ours, theirs, goal(target))


def loss_cases(batch, goal):
    case = partial(_case, batch, goal)
    scores, lengths = batch.scores.clone().requires_grad_(), batch.lengths
    in_out = batch.tokens, batch.frames
    by_ctc = {"ctc_loss": lambda: peers.batched_ctc(scores, batch.frames, batch.tokens)}
    for name, blank in ("nn.forward_sum_loss", None), ("nn.forward_sum_loss, blank", -1.0):
        yield case(
            name, partial(nn.forward_sum_loss, scores, **lengths, blank=blank), by_ctc, 20, [scores]
        )
    by_gradient = {"ctc_loss": with_backward(by_ctc["ctc_loss"], scores)}
    yield case(
        "posteriors, NumPy",
        partial(monalign.posteriors, batch.scores.numpy(), **lengths),
        by_gradient,
    )
    by_value = {"ctc_loss": partial(peers.batched_ctc, batch.scores, batch.frames, batch.tokens)}
    for dtype in "float16", "float32", "float64":
        ours = partial(monalign.forward_sum, batch.scores.numpy().astype(dtype), **lengths)
        yield case(f"forward_sum, NumPy {dtype}", ours, by_value)
    flipped = batch.scores.mT.contiguous().bfloat16().requires_grad_()
    ours = with_backward(lambda: nn.forward_sum_loss(flipped.mT, **lengths), flipped)
    yield case("nn.forward_sum_loss, transposed bfloat16", ours, by_gradient)
    ours, theirs = (
        partial(each.ForwardSumLoss(), scores[:, None], *in_out) for each in (nemo, peers.nemo())
    )
    yield case("nemo.ForwardSumLoss", ours, {"NeMo's": theirs}, 1, [scores])

    by_espnet = {"ESPnet's": partial(peers.espnet().ForwardSumLoss(), scores, *in_out)}
    for name, module in ("espnet", espnet), ("jets", jets):
        ours = partial(module.ForwardSumLoss(), scores, *in_out)
        yield case(f"{name}.ForwardSumLoss", ours, by_espnet, 1, [scores])

    hard = monalign.durations_to_path(batch.durations)[:, None]
    soft = batch.scores.exp()[:, None].requires_grad_()
    by_nemo = {"NeMo's": partial(peers.nemo().BinLoss(), hard, soft)}
    yield case("nemo.BinLoss", partial(nemo.BinLoss(), hard, soft), by_nemo, 1, [soft])
    ours = with_backward(partial(nn.binarization_loss, scores, batch.durations), scores)
    yield case("nn.binarization_loss", ours, {"NeMo's": with_backward(by_nemo["NeMo's"], soft)})

    single = soft.detach()[:, 0].requires_grad_()
    ours, theirs = (
        partial(each.GuidedAttentionLoss(), single, *in_out) for each in (espnet, peers.espnet())
    )
    yield case("espnet.GuidedAttentionLoss", ours, {"ESPnet's": theirs}, 1, [single])
    for heads in (1, 4):
        attention = soft.detach().repeat(1, heads, 1, 1).requires_grad_()
        by_espnet = {
            "ESPnet's": partial(
                peers.espnet().GuidedMultiHeadAttentionLoss(0.2), attention, *in_out
            )
        }
        ours = partial(nn.guided_attention_loss, attention, **lengths)
        yield case(f"nn.guided_attention_loss, {heads} head(s)", ours, by_espnet, 15, [attention])
    ours = partial(speechain.AttentionGuidance(), attention, batch.frames, batch.tokens)
    yield case("speechain.AttentionGuidance", ours, by_espnet, 15, [attention])


def scorer_cases(batch, goal):
    case = partial(_case, batch, goal)
    by_scipy = {"scipy.stats.betabinom": partial(peers.scipy_prior, batch.frames, batch.tokens)}
    yield case(
        "beta_binomial_prior", partial(monalign.beta_binomial_prior, **batch.lengths), by_scipy, 50
    )
    sizes = batch.scores.shape[2], batch.scores.shape[1]
    ours, theirs = (
        partial(each.beta_binomial_prior_distribution, *sizes) for each in (nemo, peers.nemo())
    )
    yield case("nemo.beta_binomial_prior_distribution", ours, {"NeMo's": theirs})
    frames, means = (each.detach() for each in batch.embeddings(192))
    gaussian = frames, means, torch.randn_like(means) / 4
    by_products = {"float32 products": partial(peers.expanded_gaussian, *gaussian)}
    yield case("gaussian_scores", partial(monalign.gaussian_scores, *gaussian), by_products)

    arrays = [each.numpy() for each in gaussian]
    by_products = {"float32 products": partial(peers.expanded_gaussian, *arrays)}
    yield case("gaussian_scores, NumPy", partial(monalign.gaussian_scores, *arrays), by_products)

    count = MOST_BROADCAST_CELLS // batch.scores[0].numel()
    if count:
        batch = batch.first(count)
        leaves = batch.embeddings(CHANNELS)
        by_norm = {"broadcast norm": partial(peers.broadcast_norm, *leaves)}
        yield _case(
            batch,
            goal,
            "distance_scores",
            partial(monalign.distance_scores, *leaves),
            by_norm,
            40,
            leaves,
        )
        yield from jets_cases(batch, goal)


def jets_step(library, prepare, leaves, batch):
    module = prepare(library.AlignmentModule(CHANNELS, CHANNELS))
    return partial(peers.jets_step, module, library.ForwardSumLoss(), library, *leaves, batch)


def jets_cases(batch, goal):
    leaves = batch.embeddings(CHANNELS)
    for name, prepare, target in (
        ("JETS step, after the convolutions", peers.without_convolutions, 20),
        ("JETS step, with the convolutions", lambda module: module.to(batch.scores.device), 1),
    ):
        ours, theirs = (
            jets_step(each, prepare, leaves, batch) for each in (espnet, peers.espnet())
        )
        yield _case(batch, goal, name, ours, {"ESPnet's": theirs}, target, leaves)
    aligner = partial(nn.Aligner(CHANNELS, CHANNELS), *leaves[::-1], **batch.lengths)
    by_jets = {"ESPnet's JETS step": theirs}
    yield _case(batch, goal, "nn.Aligner", lambda: aligner().loss, by_jets, 1, leaves[1:])


def duration_cases(batch, goal):
    case = partial(_case, batch, goal)
    durations, frames = batch.durations, batch.scores.shape[1]
    values, pitch = batch.embeddings(CHANNELS)[1], torch.rand(len(durations), frames)
    regulators = {
        "NeMo's": lambda: peers.nemo().regulate_len(durations, values)[0],
        "ESPnet's": partial(peers.espnet().LengthRegulator(), values, durations),
    }
    yield case("expand", partial(monalign.expand, values, durations), regulators, 5, [values])
    arrays = values.detach().numpy(), durations.numpy()
    by_repeat = {"np.repeat and padding": partial(peers.repeated, *arrays)}
    yield case("expand, NumPy", partial(monalign.expand, *arrays), by_repeat)
    by_nemo = {"NeMo's": regulators["NeMo's"]}
    yield case(
        "nemo.regulate_len", lambda: nemo.regulate_len(durations, values)[0], by_nemo, 1, [values]
    )
    averaged = durations.float(), pitch, batch.tokens, batch.frames
    ours, theirs = (
        partial(each.average_by_duration, *averaged) for each in (espnet, peers.espnet())
    )
    yield case("jets.average_by_duration", ours, {"ESPnet's": theirs}, 5)
    ours, theirs = (
        partial(each.average_features, pitch[:, None], durations) for each in (nemo, peers.nemo())
    )
    yield case("nemo.average_features", ours, {"NeMo's": theirs})
    yield case(
        "average", partial(monalign.average, pitch, durations, skip_zeros=True), {"NeMo's": theirs}
    )

    masks = batch.mask[:, :, 0] > 0, batch.mask[:, 0] > 0
    ours, theirs = (
        partial(each.GaussianUpsampling(), values, durations, *masks)
        for each in (espnet, peers.espnet())
    )
    yield case("espnet.GaussianUpsampling", ours, {"ESPnet's": theirs}, 1, [values])
    yield case(
        "nn.gaussian_upsample",
        partial(nn.gaussian_upsample, values, durations),
        {"ESPnet's": theirs},
        1,
        [values],
    )

    by_comparison = {
        "comparison with ends": lambda: peers.compared_path(durations, frames) * batch.mask
    }
    yield case("durations_to_path", partial(monalign.durations_to_path, durations), by_comparison)
    yield case(
        "vits.generate_path",
        partial(vits.generate_path, durations[:, None], batch.mask[:, None]),
        by_comparison,
    )
    yield case(
        "glow.generate_path",
        partial(glow.generate_path, durations, batch.mask.mT.contiguous()),
        by_comparison,
    )


def cases(batch, goal):
    for group in (loss_cases, scorer_cases, duration_cases):
        yield from group(batch, goal)
