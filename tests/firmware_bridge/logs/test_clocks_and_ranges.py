"""A ULog on a Unix clock, and a dataflash log's rangefinders."""

import numpy as np
import pytest

from sim.world.dataflash_writer import encode_dataflash
from tests.support.log_writers import encode_ulog

TIMES_US = np.arange(10, 20) * 100_000
DOWNWARD = 25


def test_ulog_on_unix_clock_counts_from_its_first_message(make_log):
    start_unix_s = 1_780_000_000
    position = {"timestamp": start_unix_s * 10**6 + TIMES_US, "lat": np.full(10, 47.2), "lon": np.full(10, 15.3)}
    topics = {"vehicle_global_position": position, "home_position": {"timestamp": [0], "z": [0.0]}}
    (segment,) = make_log(encode_ulog(topics)).segments
    assert segment.span_s == pytest.approx((0, 0.9), abs=1e-6)
    assert segment.boot_unix_time_s == start_unix_s + 1


def read_ranges(make_log, rangefinder_table, parameter_names):
    tables = {
        "PARM": ("QNf", {"TimeUS": TIMES_US[:2], "Name": parameter_names, "Value": [0.25, 0.5]}),
        "POS": ("QLL", {"TimeUS": TIMES_US, "Lat": 47.2, "Lng": 15.3}),
        "ATT": ("Qfff", {"TimeUS": TIMES_US, "Roll": 0, "Pitch": 0, "Yaw": 0}),
        "RFND": rangefinder_table,
    }
    return make_log(encode_dataflash(tables)).segments[0].ranges.values[:, 0].tolist()


def test_second_rangefinder_replaces_a_failed_first_each_with_its_offset(make_log):
    columns = {"TimeUS": np.repeat(TIMES_US, 2), "Instance": [0, 1] * 10, "Dist": [3, 4] * 10}
    columns |= {"Stat": [4, 4] * 5 + [1, 4] * 5, "Orient": DOWNWARD}
    ranges_m = read_ranges(make_log, ("QBfBB", columns), [b"RNGFND1_POS_Z", b"RNGFND2_POS_Z"])
    assert ranges_m == [3.25] * 5 + [4.5] * 5


@pytest.mark.parametrize(("first_orientation", "expected_m"), [(DOWNWARD, 3.25), (0, 4.5)])
def test_old_message_holds_two_rangefinders(make_log, first_orientation, expected_m):
    columns = {"TimeUS": TIMES_US, "Dist1": 3, "Orient1": first_orientation, "Dist2": 4, "Orient2": DOWNWARD}
    assert read_ranges(make_log, ("QfBfB", columns), [b"RNGFND_POS_Z", b"RNGFND2_POS_Z"]) == [expected_m] * 10
