"""Layout, labels and determinism of the generated farm."""

import numpy as np
import pytest

from sim.world.farm import NOT_ROW_CROP, LandCover, generate_farm


@pytest.fixture(scope="module", params=[0, 7])
def farm(request):
    return generate_farm(request.param)


def test_layers_cover_64_by_40_metres(farm):
    assert farm.image.shape == (40 / farm.gsd_m, 64 / farm.gsd_m, 3)
    for layer in (farm.image[..., 0], farm.cover, farm.nitrogen, farm.mask):
        assert (layer.shape, layer.dtype) == (farm.image.shape[:2], np.uint8)


def test_every_cover_class_occupies_at_least_ten_square_metres(farm):
    assert np.bincount(farm.cover.ravel(), minlength=len(LandCover)).min() * farm.gsd_m**2 > 10


def test_only_row_crop_has_a_nitrogen_level(farm):
    assert np.array_equal(farm.nitrogen != NOT_ROW_CROP, farm.cover == LandCover.CROP)


def test_mask_selects_only_crop_and_orchard(farm):
    assert set(np.unique(farm.cover[farm.mask == 1])) == {LandCover.CROP, LandCover.ORCHARD}
    assert not {LandCover.CROP, LandCover.ORCHARD} & set(np.unique(farm.cover[farm.mask == 0]))


def test_crop_is_paler_and_yellower_with_less_nitrogen(farm):
    _, green, red = np.transpose([farm.image[farm.nitrogen == level].mean(axis=0) for level in range(3)])
    assert (np.diff(green) < 0).all()
    assert (np.diff(red / green) < 0).all()


def test_east_west_lanes_cross_many_edges(farm):
    lanes = farm.mask[125::250, ::10].astype(int)
    assert np.abs(np.diff(lanes)).sum(axis=1).mean() >= 7


def test_farm_is_deterministic_for_a_seed():
    original = generate_farm(1)
    different_seed = generate_farm(2)
    same_seed = generate_farm(1)
    assert np.array_equal(original.image, same_seed.image)
    assert np.array_equal(original.cover, same_seed.cover)
    assert (original.cover != different_seed.cover).mean() > 0.3
