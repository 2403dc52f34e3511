"""Fits an LcT classifier to a trained MobileNetV2, layer by layer and without gradients.

Both are built of inverted residual blocks at the same strides. Each layer is fitted from the
student's own input to the donor's output, so later layers correct the errors of earlier ones.

These terms are used throughout:

- A *stream* is the residual feature map that passes from block to block. Variables named
  ``stream`` hold the donor's, and ``x`` and ``y`` hold the student's maps.
- The *code* is the donor's stream, projected onto as many channels as the student has room for.
- ``z`` is a layer's output before its activation.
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
    match_statistics,
    select_channels,
)

#: Where a SiLU replaces one of the donor's ReLUs, each input channel is scaled to this peak. At
#: this scale the two activations nearly agree, and equal peaks waste none of int8's range.
SILU_PEAK = 32.0
#: A signal that is shifted this many standard deviations above zero passes SiLU nearly linearly.
LINEAR_OFFSET = 3.0
#: The standard deviation of the student's stream. Adam's first steps would undo a smaller fit.
STREAM_STD = 8.0
#: The length of each output channel's weights before a norm. It is large for the same reason.
ROW_LENGTH = 3.0
#: Spare channels hold plus or minus this constant, in standard deviations of the signal. That keeps
#: LayerNorm's divisor nearly constant.
SPARE_CHANNEL_VALUE = 6.0
#: The value of the constant channel that replaces the local convolution's missing bias.
BIAS_CHANNEL_VALUE = 3 * STREAM_STD
#: A new stream that is written over an old one is scaled up by this factor, so that it dominates.
NEW_STREAM_GAIN = 4.0
#: How many images the stem and each stage are fitted on. Small maps need more of them.
IMAGE_COUNTS = (128, 160, 320, 800, 2000)


class HiddenUnits(NamedTuple):
    """Hidden units of inverted residual blocks, with their values before each activation."""

    #: The weights of the point-wise convolution that expands the channels.
    expand: Tensor
    #: The kernels of the depth-wise convolution.
    depthwise: Tensor
    #: The outputs of the point-wise convolution.
    expanded: Tensor
    #: The outputs of the depth-wise convolution.
    filtered: Tensor


@torch.no_grad()
def transplant(student: Any, donor: Any, images: Tensor, report: Callable[[str], None]) -> None:
    """Overwrite ``student``'s backbone, neck and head so that it computes what ``donor`` does.

    Args:
        student: An ``ImageClassifier`` of ``LcT``, ``LcTPoolingNeck`` and a linear head.
        donor: timm's ``mobilenetv2_100``.
        images: Normalised photos, (N, 3, H, W).
        report: Is called with a line on the quality of each stage's fit.
    """
    student.eval()
    backbone = student.backbone
    images = images.contiguous(memory_format=torch.channels_last)
    _fit_stem(backbone.stem, donor, images[: IMAGE_COUNTS[0]])

    blocks = [block for group in donor.blocks for block in group]
    student_so_far = nn.Sequential(backbone.stem)
    donor_so_far = nn.Sequential(donor.conv_stem, donor.bn1, *blocks[:2])
    # Each span holds the donor's blocks that have the stride of one of the student's stages.
    spans = (blocks[2:3], blocks[3:6], blocks[6:13], blocks[13:])
    for index, (stage, span) in enumerate(zip(backbone.stages, spans, strict=True)):
        stage_images = images[: IMAGE_COUNTS[index + 1]]
        x, stream = _fit_stage(
            stage,
            in_chunks(student_so_far, stage_images),
            in_chunks(donor_so_far, stage_images),
            span,
        )
        error = stream - F.conv2d(x, *fit_conv(x, stream))
        explained = 1 - error.square().mean() / centered(stream).square().mean()
        report(f"Stage {index + 1} explains {explained:.0%} of the variance of MobileNetV2's.")
        student_so_far.append(stage)
        donor_so_far.extend(span)
    _fit_classifier(student, donor, x, stream)


def _fit_stem(stem: Any, donor: Any, images: Tensor) -> None:
    """Fit the stem's four convolutions to the donor's first convolution and first two blocks."""
    first, second = donor.blocks[0][0], donor.blocks[1][0]
    z0 = _pre_activation(donor.conv_stem, donor.bn1, images)
    z1 = _pre_activation(first.conv_dw, first.bn1, F.relu6(z0))
    stream1 = _pre_activation(first.conv_pw, first.bn2, F.relu6(z1))
    z2 = _pre_activation(second.conv_pw, second.bn1, stream1)
    z3 = _pre_activation(second.conv_dw, second.bn2, F.relu6(z2))
    stream2 = _pre_activation(second.conv_pwl, second.bn3, F.relu6(z3))
    # Each layer keeps the channels that best predict what the donor's next layer reads: a block's
    # output where one follows, and otherwise the layer's own activation.
    block_outputs = (None, stream1, None, stream2)
    x = images
    for layer, z, block_output in zip(stem, (z0, z1, z2, z3), block_outputs, strict=True):
        stride = layer.conv.stride[0]
        is_last = layer is stem[-1]
        weight, _ = fit_conv(x, z, 3, stride)
        convolve = partial(F.conv2d, weight=weight, stride=stride, padding=1)
        fit = match_statistics(in_chunks(convolve, x), z)
        target = F.relu6(z) if block_output is None else block_output
        # The last layer reserves one channel for a constant.
        free_channels = layer.out_channels - 1 if is_last else layer.out_channels
        keep = select_channels(fit.relu(), target, free_channels)
        std, mean = _relu_like_statistics(fit[:, keep])
        x = _set_conv_bn(layer, x, weight[keep], std, mean, constant=is_last)


def _fit_stage(stage: Any, x: Tensor, stream: Tensor, span: Sequence[Any]) -> tuple[Tensor, Tensor]:
    """Fit one of the student's stages to a span of the donor's blocks.

    Args:
        stage: The stage, whose weights are overwritten.
        x: The student's input to the stage.
        stream: The donor's input to the span, on the same images.
        span: The donor's blocks.

    Returns:
        The outputs of the stage and of the span.
    """
    width = stage.local.out_channels
    strided_block = None
    input_stream = stream
    if not isinstance(stage.downsample, nn.Identity):
        strided_block, *span = span
        stream = in_chunks(strided_block, stream)
    encode = fit_encoder(stream, width - max(width // 8, 2))
    code = encode(stream)
    if strided_block is not None:
        expand, depthwise, project = stage.downsample
        units = _select_units(x, [strided_block], input_stream, code, expand.out_channels)
        x = _set_conv_bn(expand, x, units.expand, *_relu_like_statistics(units.expanded))
        x = _set_conv_bn(depthwise, x, units.depthwise, *_relu_like_statistics(units.filtered))
        # This output is concatenated with the stream later, and int8 gives both one range.
        std = 1.5 * STREAM_STD * channel_std(code)
        x = _set_conv_bn(project, x, fit_conv(x, code)[0], std, 0.0, constant=True)

    groups = _group_blocks(span, len(stage.blocks))
    if len(groups[0]) > 1 and all(donor_block.has_skip for donor_block in groups[0]):
        # The first block has too few units, so the local convolution does their linear part.
        y = _fit_local(stage.local, x, encode(in_chunks(nn.Sequential(*groups[0]), stream)), 3)
    else:
        y = _fit_local(stage.local, x, code, 1)
    slots = slice(0, code.shape[1])  # These channels of y hold the code.
    scale = STREAM_STD
    for block, group in zip(stage.blocks, groups, strict=True):
        _reset_block(block, y)
        if not group:
            continue
        next_stream = in_chunks(nn.Sequential(*group), stream)
        if not all(donor_block.has_skip for donor_block in group):
            # The donor starts a new stream. It goes into the channels beside the old stream. Where
            # the two overlap, the new stream is scaled up.
            encode = fit_encoder(next_stream, width)
            start = max(width - next_stream.shape[1], 0)
            if start < slots.stop:
                scale *= NEW_STREAM_GAIN
            slots = slice(start, width)
        change = scale * encode(next_stream) - centered(y[:, slots])
        y = y + _fit_feed_forward(block, y, group, stream, change, slots)
        stream = next_stream

    # The fusion passes both of its inputs through, and projects them onto the span's output.
    depthwise, project = stage.fuse
    identity = F.pad(torch.ones(2 * width, 1, 1, 1), (1, 1, 1, 1))
    x = torch.cat([x, y], dim=1)
    std = channel_std(x)
    x = _set_conv_bn(depthwise, x, identity, std / std.max(), LINEAR_OFFSET)
    weight, _ = fit_conv(x, fit_encoder(stream, width)(stream))
    return _set_conv_bn(project, x, weight, 1.0, LINEAR_OFFSET - 0.5), stream


def _group_blocks(blocks: Sequence[Any], count: int) -> list[list[Any]]:
    """Split the donor's blocks into ``count`` consecutive groups, one for each student block.

    Neighbours are merged, the smallest and last groups first, but a block that starts a new stream
    stays alone for as long as it can. If there are too few blocks, the last groups are empty.
    """
    groups = [[block] for block in blocks]
    while len(groups) > count:
        pairs = [groups[i] + groups[i + 1] for i in range(len(groups) - 1)]
        costs = [(not all(block.has_skip for block in pair), len(pair)) for pair in pairs]
        i = min(reversed(range(len(pairs))), key=costs.__getitem__)
        groups[i : i + 2] = [pairs[i]]
    return groups + [[] for _ in range(count - len(groups))]


def _fit_local(layer: Any, x: Tensor, code: Tensor, kernel: int) -> Tensor:
    """Fit a stage's local layer to output ``code``, and return the layer's output for ``x``.

    The layer is a convolution, a LayerNorm and a SiLU, and is set to act as linearly as it can. Its
    first channels carry the code, and the spare ones steady the LayerNorm. The last channel of
    ``x`` is constant, and serves as a bias. ``kernel`` is the side of the fitted kernel: 1 or 3.
    """
    used, width = code.shape[1], layer.out_channels
    weight = layer.conv.weight
    weight[:, -1] = 0
    weight *= 0.5 / channel_std(in_chunks(layer.conv, x))[:, None, None, None]
    weight[:used] = 0
    weight[:used, :-1] = F.pad(fit_conv(x[:, :-1], code, kernel)[0], [1 - kernel // 2] * 4)
    wanted_means = torch.zeros(width)
    wanted_means[used:] = SPARE_CHANNEL_VALUE * (-1) ** torch.arange(width - used)
    missing_means = wanted_means - channel_mean(in_chunks(layer.conv, x))
    weight[:, -1, 1, 1] = missing_means / channel_mean(x)[-1]
    weight *= ROW_LENGTH / weight[:used, :-1].flatten(1).norm(dim=1).median().clamp_min(1e-4)

    normed = in_chunks(nn.Sequential(layer.conv, layer.norm), x)
    std, mean = torch.full((width,), STREAM_STD / 4), torch.zeros(width)
    std[:used] = STREAM_STD * channel_std(code)
    mean[:used] = LINEAR_OFFSET * std[:used]
    layer.norm.weight.copy_(std / channel_std(normed))
    layer.norm.bias.copy_(mean - layer.norm.weight * channel_mean(normed))
    return in_chunks(layer, x)


def _reset_block(block: Any, y: Tensor) -> None:
    """Make a block compute the identity on its input ``y``, with its attention ready to learn."""
    std = channel_std(y)
    for norm in (block.attn_norm, block.ffn_norm):
        _set_statistics(norm, y)
        # Weak channels stay weak, or their rounding errors would count as much as the signal.
        norm.weight.copy_(std / std.square().mean().sqrt())
    for layer in (block.attn.proj, block.ffn.project):
        layer.weight.zero_()
        layer.bias.zero_()
    # With keys equal to queries, a token starts by attending to tokens like itself.
    query, key, value = block.attn.qkv.weight.chunk(3)
    key.copy_(query.normal_(std=0.7 * len(std) ** -0.5))
    value.normal_(std=STREAM_STD / 2 * len(std) ** -0.5)


def _fit_feed_forward(
    block: Any, y: Tensor, group: Sequence[Any], stream: Tensor, change: Tensor, slots: slice
) -> Tensor:
    """Fit a block's feed-forward network to add ``change`` to the channels ``slots`` of ``y``.

    Its hidden units come from ``group``, the donor's blocks whose input is ``stream``. Returns the
    network's output, which the block adds to ``y``.
    """
    ffn = block.ffn
    x = block.ffn_norm(y)
    units = _select_units(x, group, stream, change, ffn.expand.out_channels)
    x = _set_conv(ffn.expand, x, units.expand, *_relu_like_statistics(units.expanded))
    x = _set_conv(ffn.local, x, units.depthwise, *_relu_like_statistics(units.filtered))
    ffn.project.weight[slots], ffn.project.bias[slots] = fit_conv(x, change)
    return ffn.project(x)


def _select_units(
    x: Tensor, blocks: Sequence[Any], stream: Tensor, target: Tensor, count: int
) -> HiddenUnits:
    """Return up to ``count`` hidden units of the donor's blocks that best predict ``target``.

    Each unit is first refitted to take the student's ``x`` in place of the donor's ``stream``.
    """
    units_by_block = []
    for block in blocks:
        z1 = _pre_activation(block.conv_pw, block.bn1, stream)
        z2 = _pre_activation(block.conv_dw, block.bn2, F.relu6(z1))
        weight, _ = fit_conv(x, z1)
        expanded = match_statistics(F.conv2d(x, weight), z1)
        gain = block.bn2.weight * (block.bn2.running_var + block.bn2.eps).rsqrt()
        kernel = block.conv_dw.weight * gain[:, None, None, None]
        filtered = F.conv2d(expanded.relu(), kernel, None, block.conv_dw.stride, 1, 1, len(kernel))
        units_by_block.append(HiddenUnits(weight, kernel, expanded, match_statistics(filtered, z2)))
        stream = in_chunks(block, stream)
    weights, kernels, expanded_maps, filtered_maps = zip(*units_by_block, strict=True)
    filtered = torch.cat(filtered_maps, dim=1)
    keep = select_channels(filtered.relu(), target, count)
    expanded = torch.cat(expanded_maps, dim=1)[:, keep]
    return HiddenUnits(
        torch.cat(weights)[keep], torch.cat(kernels)[keep], expanded, filtered[:, keep]
    )


def _fit_classifier(student: Any, donor: Any, x: Tensor, stream: Tensor) -> None:
    """Fit the student's neck and head to the donor's last convolution and classifier.

    ``x`` and ``stream`` are the outputs of the two backbones. Both models pool just before a linear
    layer, so every position of a map is a sample for the fit.
    """
    z = _pre_activation(donor.conv_head, donor.bn2, stream)
    features = F.relu6(z)
    widen = student.neck.widen
    logits = F.conv2d(features, donor.classifier.weight[:, :, None, None], donor.classifier.bias)
    keep = select_channels(features, logits, widen.out_channels)
    z = z[:, keep]
    weight, _ = fit_conv(x, z)
    std, mean = _relu_like_statistics(match_statistics(F.conv2d(x, weight), z))
    _set_conv_bn(widen, x, weight, std, mean)
    # The head is fitted to the donor's features. On the student's own, it would forget the classes
    # that the photos lack.
    weight, bias = fit_conv(features[:, keep], logits)
    head = student.head.fc
    head.weight.zero_()[:, : len(keep)] = weight.flatten(1) * channel_std(z) / std
    head.bias.copy_(bias)


def _pre_activation(conv: nn.Module, norm: Any, x: Tensor) -> Tensor:
    """Apply a donor's convolution and BatchNorm, without the activation inside timm's norm."""
    affine = norm.running_mean, norm.running_var, norm.weight, norm.bias
    return in_chunks(lambda chunk: F.batch_norm(conv(chunk), *affine, eps=norm.eps), x)


def _relu_like_statistics(z: Tensor) -> tuple[Tensor, Tensor]:
    """Return the deviation and mean that z's channels must be scaled to for SiLU to act as ReLU."""
    gain = SILU_PEAK / channel_peak(z)
    return gain * channel_std(z), gain * channel_mean(z)


def _set_conv_bn(
    layer: Any,
    x: Tensor,
    weight: Tensor,
    std: Tensor | float,
    mean: Tensor | float,
    constant: bool = False,
) -> Tensor:
    """Set the first channels of a ``ConvModule``, and return the module's output for ``x``.

    The other channels keep their random directions.

    Args:
        layer: A convolution with a BatchNorm.
        x: The layer's input, on which the norm's statistics are measured.
        weight: The weights of the first output channels. Only their directions count.
        std: The deviation that those channels get after the norm.
        mean: The mean that those channels get after the norm.
        constant: Make the norm's last channel output ``BIAS_CHANNEL_VALUE`` everywhere.
    """
    used = len(weight)
    rows = layer.conv.weight
    rows[:used] = weight
    rows.copy_(ROW_LENGTH * F.normalize(rows.flatten(1), dim=1).view(rows.shape))
    _set_statistics(layer.norm, in_chunks(layer.conv, x))
    layer.norm.weight[:used], layer.norm.bias[:used] = std, mean
    if constant:
        layer.norm.weight[-1], layer.norm.bias[-1] = 0, BIAS_CHANNEL_VALUE
    return in_chunks(layer, x)


def _set_conv(conv: Any, x: Tensor, weight: Tensor, std: Tensor, mean: Tensor) -> Tensor:
    """Set the first channels of a convolution with a bias, and return SiLU of its output for x.

    Those channels get the directions of ``weight``, scaled and shifted to ``std`` and ``mean``.
    """
    used = len(weight)
    conv.weight[:used] = F.normalize(weight.flatten(1), dim=1).view(weight.shape)
    gain = std / channel_std(conv(x))[:used]
    conv.weight[:used] *= gain.clamp_max(SILU_PEAK)[:, None, None, None]
    conv.bias[:used] += mean - channel_mean(conv(x))[:used]
    return F.silu(conv(x))


def _set_statistics(norm: Any, x: Tensor) -> None:
    """Set a BatchNorm's running mean and variance to those of ``x``."""
    norm.running_mean.copy_(channel_mean(x))
    norm.running_var.copy_(channel_std(x).square())
