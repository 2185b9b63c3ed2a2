"""The `learn` command on masks, class directories and class videos."""

import json
import shutil

import cv2
import numpy as np
import pytest

from calibration.geometry.camera import Camera
from edge.common.video import create_video_writer
from models.spray.serialization import load_classifier
from sim.demo import make_uniform_site
from sim.world.camera import SimCamera
from sim.world.farm import LandCover
from sim.world.vehicle import VehicleState
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.images import make_banded_image

FRAME_SIZE_PX = 320, 180
FRAME_GSD_M = 0.026


@pytest.fixture(scope="module")
def class_cameras():
    camera = Camera(*FRAME_SIZE_PX, 80, 0, (0, 0, 0))
    covers = {"spray": LandCover.CROP, "non-spray": LandCover.SOIL}
    return {class_name: SimCamera(make_uniform_site(cover, 4), camera, 0) for class_name, cover in covers.items()}


@pytest.fixture(scope="module")
def frames_directory(class_cameras, tmp_path_factory):
    directory = tmp_path_factory.mktemp("frames")
    for class_name, directory_name in (("spray", "Spray"), ("non-spray", "Non Spray"), ("spray", "takeoff")):
        (directory / directory_name).mkdir()
        for index, frame in enumerate(render_level_flight(class_cameras[class_name], frame_count=40, step_m=2.7)):
            cv2.imwrite(str(directory / directory_name / f"frame{index}.JPG"), shade_by_class(frame, class_name))
    cv2.imwrite(str(directory / "Spray" / "lens cap.png"), np.zeros((180, 320, 3), np.uint8))
    (directory / "Spray" / "._frame1.JPG").write_bytes(b"macOS resource fork")
    return directory


@pytest.fixture(scope="module")
def videos_directory(class_cameras, tmp_path_factory):
    """Each video has 2 s on the ground, 4 s of climb, 16 s of level flight and 4 s of descent."""
    directory = tmp_path_factory.mktemp("videos")
    for class_name, camera in class_cameras.items():
        climb = [camera.render_frame(VehicleState(0, 0, height_m), 0) for height_m in np.linspace(1.5, 5, 120)]
        level_flight = render_level_flight(camera, frame_count=480, step_m=0.13)
        writer = create_video_writer(directory / f"{class_name}.mp4", 30, FRAME_SIZE_PX)
        for frame in [climb[0]] * 60 + climb + level_flight + climb[::-1]:
            writer.write(shade_by_class(frame, class_name))
        writer.release()
    return directory


@pytest.fixture
def masks_directory(spray_model_paths):
    return spray_model_paths["field"].parent / "scout"


def shade_by_class(frame, class_name):
    """Apply a brightness gradient whose direction gives the class. The paper profile cannot separate bare textures."""
    height_px, width_px = frame.shape[:2]
    if class_name == "spray":
        gains = np.linspace(0.5, 1, width_px, dtype=np.float32)[None, :, None]
    else:
        gains = np.linspace(0.5, 1, height_px, dtype=np.float32)[:, None, None]
    return (frame * gains).astype(np.uint8)


def render_level_flight(camera, frame_count, step_m):
    return [
        camera.render_frame(VehicleState(index * step_m, index * step_m / 7, 5), index / 30)
        for index in range(frame_count)
    ]


def run_learn(directory, model_path, *options):
    return json.loads(run_cli_ok("learn", directory, "--out", model_path, "--json", *options).stdout)


def count_test_samples(scores):
    return sum(scores[key] for key in ("true_positive", "true_negative", "false_positive", "false_negative"))


def write_image_and_mask(directory, image, mask):
    cv2.imwrite(str(directory / "a.png"), image)
    cv2.imwrite(str(directory / "a.mask.png"), mask)


def write_banded_frames(directory, swap_index):
    """The classes have horizontal and vertical bands, and exchange them from frame `swap_index` of 40."""
    rng = np.random.default_rng(0)
    for class_name, is_vertical in (("spray", False), ("nonspray", True)):
        (directory / class_name).mkdir()
        for index in range(40):
            frame = make_banded_image(rng, is_vertical if index < swap_index else not is_vertical)
            cv2.imwrite(str(directory / class_name / f"{index}.png"), frame)


def make_noise_with_spray_at_one_end():
    """Return an image and a mask whose spray class lies in one fold, so that it cannot be held out."""
    image = np.random.default_rng(0).integers(60, 160, (400, 1800, 3), np.uint8)
    mask = np.zeros((400, 1800), np.uint8)
    mask[:, :400] = 1
    return image, mask


def test_model_from_masks_is_deterministic(masks_directory, tmp_path):
    assert run_learn(masks_directory, tmp_path / "a", "--gsd", 0.02)["balanced_accuracy"] > 0.9
    assert (
        "balanced accuracy 0.9" in run_cli_ok("learn", masks_directory, "--gsd", 0.02, "--out", tmp_path / "b").stdout
    )
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_field_model_that_fails_on_held_out_ground_is_rejected(tmp_path):
    """Coloured squares with random labels can be memorised, but not predicted from other squares."""
    rng = np.random.default_rng(0)
    image = np.kron(rng.integers(30, 225, (4, 12, 3), np.uint8), np.ones((200, 200, 1), np.uint8))
    mask = np.kron(rng.integers(0, 2, (4, 12), np.uint8), np.ones((200, 200), np.uint8))
    write_image_and_mask(tmp_path, image, mask)
    message = assert_cli_error("learn", tmp_path, "--gsd", 0.025, "--out", tmp_path / "out/model")
    assert float(message.partition("on held-out data is ")[2][:5]) < 0.65
    assert "Check that the labels match" in message
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mask.png", "a.png"]


def test_paper_model_that_fails_on_last_half_is_rejected_and_earlier_model_is_retained(tmp_path):
    model_path = tmp_path / "model"
    model_path.write_text("earlier")
    (tmp_path / "frames").mkdir()
    write_banded_frames(tmp_path / "frames", swap_index=20)
    message = assert_cli_error("learn", tmp_path / "frames", "--profile", "paper", "--out", model_path, "--overwrite")
    assert "on held-out data is 0.000" in message
    assert "--profile field" in message
    assert model_path.read_text() == "earlier"


def test_model_without_held_out_score_is_rejected_if_training_classes_are_inseparable(tmp_path):
    write_image_and_mask(tmp_path, *make_noise_with_spray_at_one_end())
    assert "on its training data" in assert_cli_error("learn", tmp_path, "--gsd", 0.025, "--out", tmp_path / "model")


def test_model_without_held_out_score_is_saved_with_warning_if_training_classes_are_separable(tmp_path):
    image, mask = make_noise_with_spray_at_one_end()
    image[mask == 1, 1] += 80
    write_image_and_mask(tmp_path, image, mask)
    process = run_cli_ok("learn", tmp_path, "--gsd", 0.025, "--out", tmp_path / "model")
    assert "no held-out balanced accuracy" in process.stderr
    assert load_classifier(tmp_path / "model").scores["balanced_accuracy"] is None


def test_paper_profile_runs_offline_test_on_class_directories(frames_directory, tmp_path):
    scores = run_learn(frames_directory, tmp_path / "model", "--profile", "paper", "--land", "orchard")
    assert count_test_samples(scores) == 2 * (20 - 3)
    assert scores["frames_left_out"] == 1
    model = load_classifier(tmp_path / "model")
    assert (model.land, model.size_px, model.stride, model.window) == ("orchard", 8, 20, 4)
    assert model.scores["balanced_accuracy"] == scores["balanced_accuracy"]


def test_paper_profile_separates_band_directions(tmp_path):
    write_banded_frames(tmp_path, swap_index=40)
    assert run_learn(tmp_path, tmp_path / "model", "--profile", "paper")["accuracy"] == 1


def test_field_profile_learns_from_class_directories(frames_directory, tmp_path):
    assert run_learn(frames_directory, tmp_path / "model", "--gsd", FRAME_GSD_M)["balanced_accuracy"] > 0.95


@pytest.mark.parametrize("options", [("--profile", "paper"), ("--gsd", FRAME_GSD_M)])
def test_takeoff_and_landing_frames_are_excluded(videos_directory, tmp_path, options):
    assert run_learn(videos_directory, tmp_path / "model", *options)["frames_left_out"] == 2 * (3 + 6 + 6)


def test_stride_size_window_and_skip_options_apply(videos_directory, tmp_path):
    options = "--profile", "paper", "--stride", 10, "--size", 12, "--window", 6, "--skip", "spray:5.9-9.9"
    scores = run_learn(videos_directory, tmp_path / "model", *options)
    assert count_test_samples(scores) == (24 - 5) + (18 - 5)
    model = load_classifier(tmp_path / "model")
    assert (model.bases.shape[1], model.stride, model.window) == (144, 10, 6)


def truncate_file(path, size_bytes):
    path.write_bytes(path.read_bytes()[:size_bytes])


def transform_mask(path, transform):
    cv2.imwrite(str(path), transform(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)))


@pytest.mark.parametrize(
    ("name", "corrupt_path", "expected_message"),
    [
        (".", shutil.rmtree, "not a directory"),
        ("farm.mask.png", lambda path: path.unlink(), "NAME.mask.png"),
        ("farm.jpg", lambda path: path.unlink(), "has no image"),
        ("farm.jpg", lambda path: truncate_file(path, 0), "empty"),
        ("farm.jpg", lambda path: truncate_file(path, 90_000), "truncated"),
        ("farm.mask.png", lambda path: truncate_file(path, 9000), "truncated"),
        ("farm.mask.png", lambda path: transform_mask(path, lambda mask: mask[:100]), "one size"),
        ("farm.mask.png", lambda path: transform_mask(path, lambda mask: mask * 7), "value 7"),
        ("farm.mask.png", lambda path: transform_mask(path, lambda mask: mask * 255), "255 is unsure"),
        ("farm.mask.png", lambda path: transform_mask(path, lambda mask: mask | 1), "too little non-spray"),
    ],
)
def test_invalid_scouting_input_is_rejected(masks_directory, tmp_path, name, corrupt_path, expected_message):
    directory = shutil.copytree(masks_directory, tmp_path / "scout")
    corrupt_path(directory / name)
    assert expected_message in assert_cli_error("learn", directory, "--gsd", 0.02, "--out", tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ((), "--gsd"),
        (("--gsd", "nan"), "--gsd"),
        (("--gsd", 2), "0.02 for 2 cm"),
        (("--gsd", 0.5), "at most"),
        (("--gsd", 0.0001), "too little"),
        (("--gsd", 0.02, "--size", 9), "paper profile"),
        (("--gsd", 0.02, "--skip", "0-5"), "spray:0-12.5"),
    ],
)
def test_invalid_option_is_rejected(masks_directory, tmp_path, options, expected_message):
    assert expected_message in assert_cli_error("learn", masks_directory, "--out", tmp_path / "model", *options)


def test_existing_output_requires_overwrite(frames_directory, tmp_path):
    model_path = tmp_path / "model"
    model_path.write_text("earlier")
    arguments = "learn", frames_directory, "--profile", "paper", "--out", model_path
    assert "--overwrite" in assert_cli_error(*arguments)
    assert model_path.read_text() == "earlier"
    run_cli_ok(*arguments, "--overwrite")
    assert load_classifier(model_path).profile == "paper"
    assert (tmp_path / "model.backup-1").read_text() == "earlier"
