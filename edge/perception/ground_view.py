"""One orthorectified view of the ground ahead."""

from typing import NamedTuple

import numpy as np

from calibration.geometry.position import PositionNE
from models.spray.cell_model import CellViews


class GroundView(NamedTuple):
    """Rows run north and columns east. The masks have one entry for each cell."""

    raster: np.ndarray  # BGR, with a whole number of pixels in each cell
    corner_m: PositionNE  # the centre of cell [0, 0]
    cell_size_m: float
    valid_mask: np.ndarray  # the cells that are entirely in the frame
    selection_mask: np.ndarray  # the cells that `cell_views.embeddings` describes
    cell_views: CellViews
