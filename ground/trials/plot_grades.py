"""The table of the grades that a model gives to the plots of a trial."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ground.tables.table import write_csv
from ground.trials.layout import Plot, build_chip_outline, compute_chip_corners, inset_plot
from ground.trials.orthomosaic import Orthomosaic
from ground.trials.zone_map import SquareGrader
from models.grading.grader import UNKNOWN, resize_to_input

PLOT_GRADES_FILE = "plot-grades.csv"


def write_plot_grades(
    path: Path, mosaic: Orthomosaic, grader: SquareGrader, plots: Sequence[Plot], inset_m: float
) -> None:
    """Cut each plot into tiles as `plots` does. Write its most frequent grade, and the tile count of each grade."""
    labels = [*grader.labels, UNKNOWN]
    rows = []
    for plot in plots:
        corners_deg: np.ndarray = compute_chip_corners(inset_plot(plot, inset_m), grader.footprint_m)
        counts = Counter(
            grader.classify_square(resize_to_input(chip.image, grader.size_px), build_chip_outline(corners_deg[index]))[
                0
            ]
            for index, chip in (mosaic.extract_chips(corners_deg) if len(corners_deg) else ())
            if chip.is_complete
        )
        grade = max(labels, key=counts.__getitem__) if counts else UNKNOWN
        rows.append((plot.name, *(plot.grid_position or (None, None)), grade, *(counts[label] for label in labels)))
    write_csv(path, ["plot", "row", "column", "grade", *labels], rows)
