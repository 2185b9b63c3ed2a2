"""`calibrate colour`."""

import cv2
import numpy as np
import pytest

from edge.common.errors import InputError
from edge.config.rig_file import load_rig, save_rig
from ground.rig_setup.colour import calibrate_from_grey_card
from sim.demo import DEMO_RIG
from sim.sitl.harness import replace_rig_settings
from tests.support.calibration_video import write_video
from tests.support.cli import run_cli_ok


def render_card_frame(crop, bgr):
    frame = cv2.resize(crop.image, (640, 360))
    frame[120:240, 220:420] = np.random.default_rng(0).normal(bgr, 2, (120, 200, 3)).clip(0, 255)
    return frame


@pytest.mark.parametrize("use_live_camera", [False, True])
def test_gains_make_grey_card_neutral(crop_site, rig_path, tmp_path, use_live_camera):
    video = write_video([render_card_frame(crop_site, (100, 120, 140))] * 6, tmp_path / "card.mp4")
    save_rig(rig_path, replace_rig_settings(DEMO_RIG, camera={"backend": "file", "source": str(video)}))
    sources = [] if use_live_camera else [video]
    run_cli_ok("calibrate", "colour", "--config", rig_path, *sources)
    assert load_rig(rig_path).camera.colour_gains == pytest.approx((120 / 140, 1, 1.2), abs=0.03)


@pytest.mark.parametrize(
    ("bgr", "expected_message"),
    [((255, 250, 250), "overexposed"), ((9, 9, 9), "dark"), ((40, 60, 200), "coloured"), (None, "uneven")],
)
def test_invalid_grey_card_is_rejected_with_reason(crop_site, bgr, expected_message):
    with pytest.raises(InputError, match=expected_message):
        calibrate_from_grey_card([render_card_frame(crop_site, bgr) if bgr else crop_site.image], DEMO_RIG.camera)
