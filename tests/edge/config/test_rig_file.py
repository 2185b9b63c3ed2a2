"""Loading and updating a rig's YAML file."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from edge.common.errors import InputError
from edge.config.rig_file import load_rig
from ground.rig_setup.yaml_editor import amend_rig

MINIMAL_RIG = """\
camera:
  hfov_deg: 82
nozzles:
- servo: 11
  swath_m: 1.0
  open_delay_s: 0.12
  close_delay_s: 0.08
spray:
  enable_channel: 8
  height_m: [2, 20]
  drift: none
"""


@pytest.fixture(scope="module")
def load_content(tmp_path_factory):
    path = tmp_path_factory.mktemp("rig") / "rig.yaml"

    def write_and_load(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_rig(path)

    return write_and_load


@pytest.mark.parametrize(
    "content",
    [
        MINIMAL_RIG.replace("camera:\n", "camera:\n  source: ''\n"),
        MINIMAL_RIG.replace("camera:\n", "camera:\n  source:\n"),
        MINIMAL_RIG.upper(),
        MINIMAL_RIG.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        MINIMAL_RIG.encode("utf-16"),
        MINIMAL_RIG.replace("11", "011").replace("0.12", "12e-2").replace("82", '"82"'),
        "# My rig\n---\n" + MINIMAL_RIG + "link:\n",
    ],
)
def test_encoding_case_and_formatting_do_not_change_the_rig(load_content, content):
    assert load_content(content) == load_content(MINIMAL_RIG)


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("swath_m", "swath", r"nozzles\[0\].swath is not a setting. Did you mean swath_m"),
        ("  hfov_deg: 82", "  tilt_deg: 0", "camera.hfov_deg is missing"),
        ("0.12", "0,12", "open_delay_s is '0,12'"),
        ("0.12", "120", "less than or equal to 2"),
        ("0.12", "nan", "open_delay_s"),
        ("[2, 20]", "[20, 2]", "lowest value first"),
        ("[2, 20]", "", "height_m"),
        ("drift: none", "modes: [AUTO, RTL]", r"modes\[1\]"),
        ("drift: none", "enable_channel: 9", "line 11: enable_channel is set twice"),
        ("  hfov", "\thfov", "line 2"),
        ("camera:", "version: 2\ncamera:", "version"),
        ("spray:", "- {servo: 9, swath_m: 1, open_delay_s: 0, close_delay_s: 0}\nspray:", "need a master valve"),
        ("servo: 11", "driver: relay", "the relay driver needs relay"),
        ("servo: 11", "servo: 11\n  driver: px4_actuator\n  actuator: 1", "needs hardware_timeout_s"),
        ("spray:", "link: {address: COM3}\nspray:", "serial:DEVICE"),
        ("82", "[" * 5000, "YAML"),
    ],
)
def test_validation_error_names_the_invalid_setting(load_content, old, new, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_content(MINIMAL_RIG.replace(old, new))


@given(st.integers(0, len(MINIMAL_RIG)), st.integers(0, 30), st.text("[]{}:-?&*!|,'\"\n a0\x00é", max_size=8))
def test_random_edit_loads_or_raises_a_one_line_error(load_content, offset, deleted_count, inserted_text):
    try:
        assert (
            load_content(MINIMAL_RIG[:offset] + inserted_text + MINIMAL_RIG[offset + deleted_count :]).nozzle.swath_m
            > 0
        )
    except InputError as error:
        assert "\n" not in str(error)


CHANGES = {
    ("camera", "hfov_deg"): 70.5,
    ("camera", "colour_gains"): [1.1, 1.0, 0.9],
    ("nozzles", 0, "flow_l_min"): 1.5,
    ("spray", "height_m"): [3, 9],
    ("calibrated", "tilt_sd_deg"): 0.1,
    ("calibrated", "latency_sd_s"): 1e-05,
}
COMMENTED_RIG = """\
# My rig
Camera:
    HFOV_deg: "82"  # guessed
    source: >
      a ! b

# The wet end
nozzles:
    -   {servo: 011, swath_m: 1.0, open_delay_s: 12e-2, close_delay_s: 0.08}
spray:
    height_m:  # low, high
    - 2
    - 20
    # the end"""
EXPECTED_UPDATED_RIG = """\
# My rig
Camera:
    HFOV_deg: 70.5  # guessed
    source: >
      a ! b
    colour_gains: [1.1, 1.0, 0.9]

# The wet end
nozzles:
    -   {servo: 011, swath_m: 1.0, open_delay_s: 12e-2, close_delay_s: 0.08, flow_l_min: 1.5}
spray:
    height_m:  # low, high
      [3, 9]
calibrated:
  tilt_sd_deg: 0.1
  latency_sd_s: 1.0e-05
    # the end"""


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_update_preserves_comments_encoding_and_permissions(tmp_path, ending, encoding):
    path, link = tmp_path / "rig.yaml", tmp_path / "link.yaml"
    path.write_bytes(COMMENTED_RIG.replace("\n", ending).encode(encoding))
    path.chmod(0o640)
    link.symlink_to(path)
    amend_rig(link, CHANGES)
    assert path.read_bytes() == EXPECTED_UPDATED_RIG.replace("\n", ending).encode(encoding)
    assert (path.stat().st_mode & 0o777, link.is_symlink(), len(list(tmp_path.iterdir()))) == (0o640, True, 2)


@pytest.mark.parametrize(
    "content",
    [
        MINIMAL_RIG.upper(),
        MINIMAL_RIG + "calibrated:\n",
        MINIMAL_RIG + "calibrated: {}\n...\n",
        json.dumps(yaml.safe_load(MINIMAL_RIG)),
    ],
)
def test_update_supports_every_yaml_layout(tmp_path, content):
    path = tmp_path / "rig.yaml"
    path.write_text(content)
    amend_rig(path, CHANGES)
    rig = load_rig(path)
    assert (rig.camera.hfov_deg, rig.nozzle.flow_l_min, rig.calibrated.tilt_sd_deg) == (70.5, 1.5, 0.1)


@pytest.mark.parametrize(
    ("content", "change", "expected_message"),
    [
        (MINIMAL_RIG, 9, "would not load with the result: .*close_delay_s"),
        (MINIMAL_RIG.replace("0.12", "&delay 0.12").replace("0.08", "*delay"), 0.1, "anchor"),
    ],
)
def test_invalid_update_leaves_the_file_unchanged(tmp_path, content, change, expected_message):
    path = tmp_path / "rig.yaml"
    path.write_text(content)
    with pytest.raises(InputError, match=expected_message):
        amend_rig(path, {("nozzles", 0, "close_delay_s"): change})
    assert path.read_text() == content
