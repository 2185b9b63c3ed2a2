"""Ground-truth labels over the time of a video, and the paper's online test against them."""

import math
from bisect import bisect_right
from pathlib import Path

from edge.common.errors import InputError
from ground.learning.label_map import parse_class_name
from ground.tables.table import TableRow, read_table
from models.evaluation.confusion import BinaryConfusionMatrix

# Spellings that a truth file may use besides the class names. None is ground of neither class.
LABEL_ALIASES = {"0": 0, "1": 1, "255": None, "neither": None, "unsure": None}
TIME_COLUMNS = ("video_s", "boot_s")


class OnlineTest:
    """Each label applies from its time until the next label. Predictions over unlabelled ground are ignored."""

    def __init__(self, times_s: list[float], labels: list[int | None]) -> None:
        self._times_s = times_s
        self._labels = labels
        self.confusion_matrix = BinaryConfusionMatrix()

    def get_label(self, video_s: float) -> int | None:
        index = bisect_right(self._times_s, video_s) - 1
        return self._labels[index] if index >= 0 else None

    def add_prediction(self, video_s: float, is_spray: bool) -> None:
        label = self.get_label(video_s)
        if label is None:
            return
        if label == 1:
            self.confusion_matrix += (
                BinaryConfusionMatrix(true_positive=1) if is_spray else BinaryConfusionMatrix(false_negative=1)
            )
        else:
            self.confusion_matrix += (
                BinaryConfusionMatrix(false_positive=1) if is_spray else BinaryConfusionMatrix(true_negative=1)
            )


def load_online_test(truth_option: str, first_frame_boot_s: float) -> OnlineTest:
    """`truth_option` is a class name that applies to the whole video, or the path of a CSV file."""
    constant_label = parse_class_name(truth_option)
    if constant_label is not None:
        return OnlineTest([-math.inf], [constant_label])
    path = Path(truth_option)
    if not path.is_file():
        raise InputError(f"--truth is {truth_option}. Pass spray, non-spray, or the path of an existing CSV file.")
    table = read_table(path, {"label": []}, {name: [] for name in TIME_COLUMNS})
    time_column = next((name for name in TIME_COLUMNS if name in table.columns), None)
    if time_column is None or not table.rows:
        raise InputError(f"Truth file {path} needs the columns video_s (or boot_s) and label, and at least one row.")
    samples = [(row.get_number(time_column, allow_thousands_separator=False), _parse_label(row)) for row in table.rows]
    samples.sort(key=lambda sample: sample[0])
    offset_s = first_frame_boot_s if time_column == "boot_s" else 0
    return OnlineTest([time_s - offset_s for time_s, _ in samples], [label for _, label in samples])


def _parse_label(row: TableRow) -> int | None:
    name = row.get_text("label").lower()
    if name in LABEL_ALIASES:
        return LABEL_ALIASES[name]
    label = parse_class_name(name)
    if label is None:
        raise row.build_error("label", "Use spray, non-spray or neither.")
    return label
