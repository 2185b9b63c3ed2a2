import numpy as np
import pytest
from pytest import approx

from edge.perception.hazards.blobs import find_unknown_blobs
from tests.edge.perception.hazards.scans import make_scan

RED_BGR = 30, 30, 200


def find_blobs(unknown_cells, colour=RED_BGR, other_unknown_cells=np.s_[:0]):
    """The model has described columns 6 to 17. `colour` is painted over `unknown_cells`, unless it is None."""
    scan = make_scan(0)
    described_mask = np.zeros_like(scan.valid_mask)
    described_mask[:, 6:18] = True
    is_unknown = np.zeros_like(described_mask)
    is_unknown[unknown_cells] = True
    if colour:
        scan.raster[is_unknown.repeat(4, axis=0).repeat(4, axis=1)] = colour
    is_unknown[other_unknown_cells] = True
    return find_unknown_blobs(scan, described_mask, (~is_unknown[described_mask, None]).astype(np.float32))


def test_compact_unknown_patch_in_known_ground_is_a_detection():
    (detection,) = find_blobs(np.s_[10:14, 10:14])
    assert (detection.position_m, detection.radius_m) == (approx(4.4 + 4.4j), approx(0.45, abs=0.05))


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param({"unknown_cells": np.s_[10:14, 10:14], "colour": None}, id="the field's own colours"),
        pytest.param({"unknown_cells": np.s_[4:20, 10:11]}, id="a pipe"),
        pytest.param({"unknown_cells": np.s_[20:, 14:]}, id="the corner of a roof"),
        pytest.param({"unknown_cells": np.s_[10:14, 10:14], "other_unknown_cells": np.s_[:7]}, id="changed light"),
    ],
)
def test_other_unknown_ground_is_no_detection(arguments):
    assert find_blobs(**arguments) == []
