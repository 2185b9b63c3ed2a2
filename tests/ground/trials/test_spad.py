"""Reading of SPAD sheets, outlier detection and clustering."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from edge.common.errors import InputError
from ground.trials.layout import build_grid_plots
from ground.trials.spad import cluster_spad, find_outlier_plots, read_spad

PLOTS = build_grid_plots(shapely.box(15, 48, 15.001, 48.001), rotation_deg=0, shape=(2, 6), guard_plots=(0, 0))


@pytest.mark.parametrize(
    ("sheet", "expected_means"),
    [
        ("plot,SPAD 1,SPAD 2,SPAD 3\n8,40,42,4.1\n", {"8": 41}),
        ("Plot,Range,Col,SPAD\n201,2,1,30\n1,1,2,40\n", {"7": 30, "2": 40}),
        ("plot,row,column,spad\n5,1,1,30\n5,1,2,40\n", {"5": 35}),
    ],
)
def test_rows_match_plots_by_name_or_grid_position(tmp_path, sheet, expected_means):
    (tmp_path / "spad.csv").write_text(sheet)
    readings = read_spad(tmp_path / "spad.csv", PLOTS, keep_outliers=False)
    assert {plot.name: mean for plot, mean in readings.mean_by_plot.items()} == expected_means


@pytest.mark.parametrize(
    ("sheet", "expected_message"),
    [
        ("plot,spad\n101,30\n", "It names '101'"),
        ("plot,spad\n1,4O\n", "line 2: spad is '4O'"),
        ("plot,spad\n1,40\n,41\n", "line 3"),
        ("leaf,spad\n1,40\n", "no column that names the plot"),
    ],
)
def test_invalid_sheet_is_rejected_with_cause(tmp_path, sheet, expected_message):
    (tmp_path / "spad.csv").write_text(sheet)
    with pytest.raises(InputError, match=f"(?i){expected_message}"):
        read_spad(tmp_path / "spad.csv", PLOTS, keep_outliers=False)


def test_isolated_plot_is_outlier_but_control_treatment_is_not():
    fertilised = np.linspace(46, 54, 30)
    control = [24, 25, 27]
    assert np.flatnonzero(find_outlier_plots(np.r_[fertilised, control, 80])).tolist() == [33]


@settings(max_examples=20)
@given(
    st.lists(st.integers(1, 700), min_size=5, max_size=30).filter(lambda values: len(set(values)) > 4),
    st.integers(2, 5),
)
def test_clusters_are_ordered_with_inertia_at_most_scikit_learns(spad_tenths, cluster_count):
    spad = np.array(spad_tenths) / 10
    cluster_indices = cluster_spad(spad, cluster_count)
    assert (np.diff(cluster_indices[np.argsort(spad)]) >= 0).all()
    clusters = [spad[cluster_indices == index] for index in range(cluster_count)]
    inertia = sum(((cluster - cluster.mean()) ** 2).sum() for cluster in clusters)
    assert inertia <= KMeans(cluster_count, n_init=2, random_state=0).fit(spad[:, None]).inertia_ + 1e-9
