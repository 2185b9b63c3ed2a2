"""Transformation of a trained ShuffleNet into one that computes the same logits without channel shuffles.

A shuffle only decides which later branch reads each channel, and every channel is read exactly once. So each
branch's outputs are sorted by their consumer, each consumer concatenates a few contiguous slices, and the weights on
both sides are permuted to match. A channel is then copied once, instead of once per unit that it passes.

A producer is a part of a stage that outputs channels: 0 is the bypass, 1 the entry, and 2 the first branch.
"""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.train.shufflenet import ShuffleNet, ShuffleStage


class ChannelSource(NamedTuple):
    producer: int
    channel: int


class ChannelSlice(NamedTuple):
    producer: int
    start: int
    stop: int


class FoldedStage(nn.Module):
    def __init__(self, stage: ShuffleStage, input_slices: list[list[ChannelSlice]]) -> None:
        """`input_slices` has an entry for each branch, and a last one for the stage's output."""
        super().__init__()
        self.stage = stage
        self.input_slices = input_slices

    def forward(self, features: Tensor) -> Tensor:
        outputs = [self.stage.bypass(features), self.stage.entry(features)]
        for branch, slices in zip(self.stage.branches, self.input_slices[:-1], strict=True):
            outputs.append(branch(_concatenate_slices(outputs, slices)))
        return _concatenate_slices(outputs, self.input_slices[-1])


def fold_shuffles(network: ShuffleNet) -> nn.Module:
    folded = copy.deepcopy(network).eval()
    permutation = list(range(folded.stem[0].out_channels))
    for index, stage in enumerate(list(folded.stages)):
        _permute_outputs(stage.bypass[0], permutation)
        _permute_inputs(stage.bypass[1][0], permutation)
        _permute_inputs(stage.entry.first[0], permutation)
        folded.stages[index], permutation = _fold_stage(stage)
    _permute_inputs(folded.head[0], permutation)
    return folded


def _fold_stage(stage: ShuffleStage) -> tuple[FoldedStage, list[int]]:
    """Return the folded stage and, for each of its output channels, that channel's index in the original output."""
    output_permutations: list[list[int]] = [[] for _ in range(len(stage.branches) + 2)]  # by producer
    input_permutations = []  # by consumer
    input_slices = []
    for sources in _trace_channel_sources(stage.half_channels, len(stage.branches)):
        slices = []
        for producer, permutation in enumerate(output_permutations):
            channels = sorted(source.channel for source in sources if source.producer == producer)
            if channels:
                slices.append(ChannelSlice(producer, len(permutation), len(permutation) + len(channels)))
                permutation.extend(channels)
        input_slices.append(slices)
        input_permutations.append([sources.index(source) for source in sorted(sources)])
    _permute_outputs(stage.bypass[1], output_permutations[0])
    for branch, permutation in zip([stage.entry, *stage.branches], output_permutations[1:], strict=True):
        _permute_outputs(branch.last, permutation)
        _permute_inputs(branch.attention.squeeze, permutation)
        _permute_outputs(branch.attention.excite, permutation)
    for branch, permutation in zip(stage.branches, input_permutations[:-1], strict=True):
        _permute_inputs(branch.first[0], permutation)
    return FoldedStage(stage, input_slices), input_permutations[-1]


def _trace_channel_sources(half_channels: int, branch_count: int) -> list[list[ChannelSource]]:
    """List the channels that each branch reads, in order, and last those that leave the stage."""
    sources_by_consumer = []
    passthrough = [ChannelSource(0, channel) for channel in range(half_channels)]
    for producer in range(1, branch_count + 2):
        shuffled = []
        for channel, source in enumerate(passthrough):
            shuffled += [source, ChannelSource(producer, channel)]
        passthrough = shuffled[:half_channels]
        sources_by_consumer.append(shuffled[half_channels:] if producer <= branch_count else shuffled)
    return sources_by_consumer


def _concatenate_slices(outputs: list[Tensor], slices: list[ChannelSlice]) -> Tensor:
    return torch.cat([outputs[producer][:, start:stop] for producer, start, stop in slices], dim=1)


def _permute_inputs(convolution: nn.Conv2d, permutation: list[int]) -> None:
    convolution.weight.data = convolution.weight.data[:, permutation].contiguous()


def _permute_outputs(layers: nn.Module, permutation: list[int]) -> None:
    for tensor in (*layers.parameters(), *layers.buffers()):
        if tensor.ndim:
            tensor.data = tensor.data[permutation]
