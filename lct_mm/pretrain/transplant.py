"""Fits an LcT classifier to a trained MobileNetV2, layer by layer and without gradients.

Both are built of inverted residual blocks at the same strides. Each layer is fitted from the
student's own input to the donor's output, so later layers correct the errors of earlier ones.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .regression import (
    centered,
    channel_mean,
    channel_peak,
    channel_std,
    fit_conv,
    fit_encoder,
    in_chunks,
    matched,
    select_channels,
)

#: The peak of every input to a SiLU that stands for a ReLU. At this scale the two nearly agree,
#: and equal peaks waste none of int8's range.
PEAK = 32.0
#: SiLU is nearly linear this many standard deviations above zero.
OFFSET = 3.0
#: The residual stream's deviation, and the length of a weight row before a norm. Adam's first
#: steps would undo a fit of smaller ones.
STREAM, ROW_LENGTH = 8.0, 3.0
#: Spare channels hold this constant, in deviations of the signal, to steady LayerNorm's divisor.
BALLAST = 6.0
#: The value of the channel that stands in for the local convolution's missing bias.
CONSTANT = 3 * STREAM
#: How much louder a new stream is than the old one that it is written over.
LOUDER = 4.0
#: How many images the stem and each stage are fitted on. Small maps need more of them.
IMAGE_COUNTS = (128, 160, 320, 800, 2000)


class Units(NamedTuple):
    """Hidden units of inverted residual blocks, with their values before each activation."""

    expand: Tensor
    depthwise: Tensor
    expanded: Tensor
    filtered: Tensor


@torch.no_grad()
def transplant(student: Any, donor: Any, images: Tensor, report: Callable[[str], None]) -> None:
    """Overwrite ``student``'s backbone, neck and head so that it computes what ``donor`` does.

    Args:
        student: An ``ImageClassifier`` of ``LcT``, ``LcTPoolingNeck`` and a linear head.
        donor: timm's ``mobilenetv2_100``.
        images: Normalised photos, (N, 3, H, W).
        report: Is told of each stage's fit.
    """
    student.eval()
    backbone = student.backbone
    images = images.contiguous(memory_format=torch.channels_last)
    _fit_stem(backbone.stem, donor, images[: IMAGE_COUNTS[0]])

    blocks = [block for group in donor.blocks for block in group]
    fitted = nn.Sequential(backbone.stem)
    copied = nn.Sequential(donor.conv_stem, donor.bn1, *blocks[:2])
    spans = (blocks[2:3], blocks[3:6], blocks[6:13], blocks[13:])
    for index, (stage, span) in enumerate(zip(backbone.stages, spans, strict=True)):
        some = images[: IMAGE_COUNTS[index + 1]]
        x, stream = _fit_stage(stage, in_chunks(fitted, some), in_chunks(copied, some), span)
        error = stream - F.conv2d(x, *fit_conv(x, stream))
        explained = 1 - error.square().mean() / centered(stream).square().mean()
        report(f"Stage {index + 1} explains {explained:.0%} of the variance of MobileNetV2's.")
        fitted.append(stage)
        copied.extend(span)
    _fit_classifier(student, donor, x, stream)


def _fit_stem(stem: Any, donor: Any, images: Tensor) -> None:
    """Four dense convolutions stand for the donor's first convolution and first two blocks."""
    first, second = donor.blocks[0][0], donor.blocks[1][0]
    z0 = _conv_bn(donor.conv_stem, donor.bn1, images)
    z1 = _conv_bn(first.conv_dw, first.bn1, F.relu6(z0))
    stream1 = _conv_bn(first.conv_pw, first.bn2, F.relu6(z1))
    z2 = _conv_bn(second.conv_pw, second.bn1, stream1)
    z3 = _conv_bn(second.conv_dw, second.bn2, F.relu6(z2))
    stream2 = _conv_bn(second.conv_pwl, second.bn3, F.relu6(z3))
    x = images
    for layer, z, target in zip(
        stem, (z0, z1, z2, z3), (None, stream1, None, stream2), strict=True
    ):
        stride, last = layer.conv.stride[0], layer is stem[-1]
        weight, _ = fit_conv(x, z, 3, stride)
        fit = matched(in_chunks(partial(F.conv2d, weight=weight, stride=stride, padding=1), x), z)
        wanted = F.relu6(z) if target is None else target
        keep = select_channels(fit.relu(), wanted, layer.out_channels - last)
        x = _set_conv_bn(layer, x, weight[keep], *_as_relu(fit[:, keep]), constant=last)


def _fit_stage(stage: Any, x: Tensor, stream: Tensor, span: Sequence[Any]) -> tuple[Tensor, Tensor]:
    """Fit a stage to a span of the donor's blocks. Returns the outputs of both."""
    width = stage.local.out_channels
    entry, before = None, stream
    if not isinstance(stage.downsample, nn.Identity):
        entry, *span = span
        stream = in_chunks(entry, stream)
    encode = fit_encoder(stream, width - max(width // 8, 2))
    code = encode(stream)
    if entry is not None:
        expand, depthwise, project = stage.downsample
        units = _select_units(x, [entry], before, code, expand.out_channels)
        x = _set_conv_bn(expand, x, units.expand, *_as_relu(units.expanded))
        x = _set_conv_bn(depthwise, x, units.depthwise, *_as_relu(units.filtered))
        # It is concatenated with the stream later, and int8 gives both one range.
        std = 1.5 * STREAM * channel_std(code)
        x = _set_conv_bn(project, x, fit_conv(x, code)[0], std, 0.0, constant=True)

    groups = _share_out(span, len(stage.blocks))
    if len(groups[0]) > 1 and all(each.has_skip for each in groups[0]):
        # The first block has too few units, so the local convolution does their linear part.
        y = _fit_local(stage.local, x, encode(in_chunks(nn.Sequential(*groups[0]), stream)), 3)
    else:
        y = _fit_local(stage.local, x, code, 1)
    slots, scale = slice(0, code.shape[1]), STREAM
    for block, group in zip(stage.blocks, groups, strict=True):
        _reset_block(block, y)
        if not group:
            continue
        after = in_chunks(nn.Sequential(*group), stream)
        if not all(each.has_skip for each in group):
            # The donor starts a new stream. It goes beside the old one, or louder and over it.
            encode = fit_encoder(after, width)
            start = max(width - after.shape[1], 0)
            slots, scale = slice(start, width), scale * (LOUDER if start < slots.stop else 1)
        change = scale * encode(after) - centered(y[:, slots])
        y = y + _fit_feed_forward(block, y, group, stream, change, slots)
        stream = after

    depthwise, project = stage.fuse
    identity = F.pad(torch.ones(2 * width, 1, 1, 1), (1, 1, 1, 1))
    x = torch.cat([x, y], dim=1)
    std = channel_std(x)
    x = _set_conv_bn(depthwise, x, identity, std / std.max(), OFFSET)
    weight, _ = fit_conv(x, fit_encoder(stream, width)(stream))
    return _set_conv_bn(project, x, weight, 1.0, OFFSET - 0.5), stream


def _share_out(blocks: Sequence[Any], count: int) -> list[list[Any]]:
    """Split the donor's blocks among ``count`` of the student's.

    Neighbours are merged, the last first, but a block that starts a new stream stays alone as
    long as it can.
    """
    groups = [[block] for block in blocks]
    while len(groups) > count:
        pairs = [groups[i] + groups[i + 1] for i in range(len(groups) - 1)]
        costs = [(not all(block.has_skip for block in pair), len(pair)) for pair in pairs]
        i = min(reversed(range(len(pairs))), key=costs.__getitem__)
        groups[i : i + 2] = [pairs[i]]
    return groups + [[] for _ in range(count - len(groups))]


def _fit_local(layer: Any, x: Tensor, code: Tensor, kernel: int) -> Tensor:
    """Pass ``code`` through a convolution, LayerNorm and SiLU as linearly as they allow."""
    used, width = code.shape[1], layer.out_channels
    weight = layer.conv.weight
    weight[:, -1] = 0
    weight *= 0.5 / channel_std(in_chunks(layer.conv, x))[:, None, None, None]
    weight[:used] = 0
    weight[:used, :-1] = F.pad(fit_conv(x[:, :-1], code, kernel)[0], [1 - kernel // 2] * 4)
    ballast = torch.zeros(width)
    ballast[used:] = BALLAST * (-1) ** torch.arange(width - used)
    lacking = ballast - channel_mean(in_chunks(layer.conv, x))
    weight[:, -1, 1, 1] = lacking / channel_mean(x)[-1]
    weight *= ROW_LENGTH / weight[:used, :-1].flatten(1).norm(dim=1).median().clamp_min(1e-4)

    normed = in_chunks(nn.Sequential(layer.conv, layer.norm), x)
    std, mean = torch.full((width,), STREAM / 4), torch.zeros(width)
    std[:used] = STREAM * channel_std(code)
    mean[:used] = OFFSET * std[:used]
    layer.norm.weight.copy_(std / channel_std(normed))
    layer.norm.bias.copy_(mean - layer.norm.weight * channel_mean(normed))
    return in_chunks(layer, x)


def _reset_block(block: Any, y: Tensor) -> None:
    """Make a block the identity, with attention ready to learn."""
    std = channel_std(y)
    for norm in (block.attn_norm, block.ffn_norm):
        _set_statistics(norm, y)
        # Faint channels stay faint, or their rounding errors would count as much as the signal.
        norm.weight.copy_(std / std.square().mean().sqrt())
    for layer in (block.attn.proj, block.ffn.project):
        layer.weight.zero_()
        layer.bias.zero_()
    # With keys equal to queries, a token starts by attending to tokens like itself.
    query, key, value = block.attn.qkv.weight.chunk(3)
    key.copy_(query.normal_(std=0.7 * len(std) ** -0.5))
    value.normal_(std=STREAM / 2 * len(std) ** -0.5)


def _fit_feed_forward(
    block: Any, y: Tensor, group: Sequence[Any], stream: Tensor, change: Tensor, slots: slice
) -> Tensor:
    """Make the block add ``change`` to those ``slots`` of y. Returns what it adds."""
    ffn, x = block.ffn, block.ffn_norm(y)
    units = _select_units(x, group, stream, change, ffn.expand.out_channels)
    x = _set_conv(ffn.expand, x, units.expand, *_as_relu(units.expanded))
    x = _set_conv(ffn.local, x, units.depthwise, *_as_relu(units.filtered))
    ffn.project.weight[slots], ffn.project.bias[slots] = fit_conv(x, change)
    return ffn.project(x)


def _select_units(
    x: Tensor, blocks: Sequence[Any], stream: Tensor, target: Tensor, count: int
) -> Units:
    """Refit the hidden units of the donor's blocks to x, and keep those that explain ``target``."""
    found = []
    for block in blocks:
        z1 = _conv_bn(block.conv_pw, block.bn1, stream)
        z2 = _conv_bn(block.conv_dw, block.bn2, F.relu6(z1))
        weight, _ = fit_conv(x, z1)
        expanded = matched(F.conv2d(x, weight), z1)
        gain = block.bn2.weight * (block.bn2.running_var + block.bn2.eps).rsqrt()
        kernel = block.conv_dw.weight * gain[:, None, None, None]
        filtered = F.conv2d(expanded.relu(), kernel, None, block.conv_dw.stride, 1, 1, len(kernel))
        found.append(Units(weight, kernel, expanded, matched(filtered, z2)))
        stream = in_chunks(block, stream)
    weights, kernels, expansions, filterings = zip(*found, strict=True)
    filtered = torch.cat(filterings, dim=1)
    keep = select_channels(filtered.relu(), target, count)
    expanded = torch.cat(expansions, dim=1)[:, keep]
    return Units(torch.cat(weights)[keep], torch.cat(kernels)[keep], expanded, filtered[:, keep])


def _fit_classifier(student: Any, donor: Any, x: Tensor, stream: Tensor) -> None:
    """Both pool before a linear layer, so every position of a map is a sample for the fit."""
    z = _conv_bn(donor.conv_head, donor.bn2, stream)
    features, widen = F.relu6(z), student.neck.widen
    logits = F.conv2d(features, donor.classifier.weight[:, :, None, None], donor.classifier.bias)
    keep = select_channels(features, logits, widen.out_channels)
    z = z[:, keep]
    weight, _ = fit_conv(x, z)
    std, mean = _as_relu(matched(F.conv2d(x, weight), z))
    _set_conv_bn(widen, x, weight, std, mean)
    # Fitted to the student's own features, the head would forget the classes that the photos lack.
    weight, bias = fit_conv(features[:, keep], logits)
    head = student.head.fc
    head.weight.zero_()[:, : len(keep)] = weight.flatten(1) * channel_std(z) / std
    head.bias.copy_(bias)


def _conv_bn(conv: nn.Module, norm: Any, x: Tensor) -> Tensor:
    """A donor's layer up to its activation, which timm keeps inside the norm."""
    affine = norm.running_mean, norm.running_var, norm.weight, norm.bias
    return in_chunks(lambda chunk: F.batch_norm(conv(chunk), *affine, eps=norm.eps), x)


def _as_relu(z: Tensor) -> tuple[Tensor, Tensor]:
    """The deviation and mean at which SiLU treats z's channels as ReLU does."""
    gain = PEAK / channel_peak(z)
    return gain * channel_std(z), gain * channel_mean(z)


def _set_conv_bn(
    layer: Any,
    x: Tensor,
    weight: Tensor,
    std: Tensor | float,
    mean: Tensor | float,
    constant: bool = False,
) -> Tensor:
    """Set a ``ConvModule``'s first channels, and return its output. The others stay random."""
    used = len(weight)
    rows = layer.conv.weight
    rows[:used] = weight
    rows.copy_(ROW_LENGTH * F.normalize(rows.flatten(1), dim=1).view(rows.shape))
    _set_statistics(layer.norm, in_chunks(layer.conv, x))
    layer.norm.weight[:used], layer.norm.bias[:used] = std, mean
    if constant:
        layer.norm.weight[-1], layer.norm.bias[-1] = 0, CONSTANT
    return in_chunks(layer, x)


def _set_conv(conv: Any, x: Tensor, weight: Tensor, std: Tensor, mean: Tensor) -> Tensor:
    """As :func:`_set_conv_bn`, for a convolution with a bias, followed by SiLU."""
    used = len(weight)
    conv.weight[:used] = F.normalize(weight.flatten(1), dim=1).view(weight.shape)
    gain = std / channel_std(conv(x))[:used]
    conv.weight[:used] *= gain.clamp_max(PEAK)[:, None, None, None]
    conv.bias[:used] += mean - channel_mean(conv(x))[:used]
    return F.silu(conv(x))


def _set_statistics(norm: Any, x: Tensor) -> None:
    norm.running_mean.copy_(channel_mean(x))
    norm.running_var.copy_(channel_std(x).square())
