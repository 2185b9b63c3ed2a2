"""Training curves: the losses on the left, and the held-out metric on the right, with a line per run."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from models.evaluation.history import TrainingHistory

# (legend label, colour) by history key.
LOSS_SERIES = {"loss": ("training loss", "#3b3f8f"), "held_out_loss": ("held-out loss", "#d95f02")}
METRIC_SERIES = {"held_out_accuracy": ("held-out accuracy", "#1b9e77"), "held_out_iou": ("held-out IoU", "#1b9e77")}


def write_training_curves(path: Path, histories: Sequence[TrainingHistory]) -> None:
    """Write an SVG file. Equal histories give identical bytes."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    loss_axes = figure.add_subplot(1, 2, 1)
    metric_axes = figure.add_subplot(1, 2, 2, sharex=loss_axes)
    _plot_series(loss_axes, histories, LOSS_SERIES)
    _plot_series(metric_axes, histories, METRIC_SERIES)
    # Scaled by the training loss, because the held-out loss of an early epoch can be far larger.
    loss_axes.set_ylim(0, 1.2 * max(entry["loss"] for history in histories for entry in history))
    metric_axes.set_ylim(0, 1.02)
    # Text stays selectable, and the element ids are the same in every run.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sprayline"}):
        figure.savefig(path, format="svg", metadata={"Date": None, "Creator": None})


def _plot_series(axes: Axes, histories: Sequence[TrainingHistory], series: dict[str, tuple[str, str]]) -> None:
    legend_lines = {}
    for key, (label, colour) in series.items():
        for history in histories:
            values_by_epoch = {epoch: entry[key] for epoch, entry in enumerate(history, 1) if key in entry}
            if values_by_epoch:
                marker = "o" if len(values_by_epoch) == 1 else ""
                (line,) = axes.plot(list(values_by_epoch), list(values_by_epoch.values()), color=colour, marker=marker)
                legend_lines[label] = line
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if legend_lines:
        axes.legend(list(legend_lines.values()), list(legend_lines))
    else:
        axes.set_title("No images were held out")
