"""Models that are fitted to brush strokes."""

import cv2
import numpy as np

from ground.learning.painting.document import Painting
from ground.learning.painting.fitting import fit_painting
from ground.learning.painting.preview import classify_view
from models.fit.cell_samples import SPRAY
from tests.support.weeds import GSD_M, render_weeds

WIDTH_PX = 400


def test_spot_model_learns_from_dabs_smaller_than_a_cell(tmp_path):
    centres_px = [(x, y) for x in range(33, 200, 41) for y in range(37, 300, 59)]
    cv2.imwrite(str(tmp_path / "weeds.png"), render_weeds((300, WIDTH_PX), centres_px, diameter_m=0.08)[0])
    strokes = [
        {"brush": "non-spray", "radius": 0.2, "points": [[0.2, 0], [0.2, 0.75], [0.6, 0.75], [0.6, 0]]},
        *(
            {"brush": "spray", "radius": 1.5 / WIDTH_PX, "points": [[x / WIDTH_PX, y / WIDTH_PX]]}
            for x, y in centres_px
        ),
    ]
    painting = Painting(images=[{"path": str(tmp_path / "weeds.png"), "gsd_m": GSD_M, "strokes": strokes}], mode="spot")
    grid = classify_view(fit_painting(painting), painting.images[0], (0, 0, 1, 0.75)).grid
    is_sprayed = grid.render_mask((300, WIDTH_PX)) == SPRAY
    assert np.mean([is_sprayed[y, x] for x, y in centres_px]) > 0.9
    assert not is_sprayed[:, 240:].any()
