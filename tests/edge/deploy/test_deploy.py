"""The installer, run into a temporary directory against a fake of a board's Python."""

import importlib.util
import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from edge.config.rig_file import load_rig
from sprayline.commands.serve import run_serve
from tests.support.paths import REPOSITORY

DEPLOY_DIRECTORY = REPOSITORY / "edge/deploy"
# Older than pip would choose, as on a board. numpy 1.x has no wheels for Python 3.13.
BOARD_NUMPY = "numpy<2" if sys.version_info < (3, 13) else "numpy<2.4"
BOARD_OPENCV = "opencv-python-headless==4.10.0.84"
PASSWORD_FILES = (
    "var/lib/sprayline/console-password",
    "etc/NetworkManager/system-connections/sprayline-hotspot.nmconnection",
)
PRINT_CAMERA_STACK = (
    "import cv2, numpy, picamera2; print([(m.__version__, m.__file__) for m in (cv2, numpy, picamera2)])"
)
# Links this environment's pip, which is already compiled. Unpacking and compiling another is most of an install's time.
PIP_DIRECTORY = Path(importlib.util.find_spec("pip").origin).parent
FAKE_ENSUREPIP = f"""
import pathlib, sys, sysconfig
if __name__ == "__main__":
    for source in ({str(PIP_DIRECTORY)!r}, {str(next(PIP_DIRECTORY.parent.glob("pip-*.dist-info")))!r}):
        pathlib.Path(sysconfig.get_path("purelib"), pathlib.Path(source).name).symlink_to(source)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the boards run Linux")


def run_command(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


class FakeBoard:
    """An empty root and a separate Python. It cannot be a venv, whose packages a child venv would not inherit."""

    def __init__(self, directory):
        self.root = directory / "root"
        (self.root / "etc").mkdir(parents=True)
        (self.root / "etc/rpi-issue").touch()
        self.venv = self.root / "opt/sprayline/venv"
        self.python = directory / "usr/bin/python3"
        self.python.parent.mkdir(parents=True)
        shutil.copy(Path(sys.executable).resolve(), self.python)
        stdlib = Path(sysconfig.get_path("stdlib"))
        stdlib_copy = directory / "usr" / stdlib.parent.name / stdlib.name
        stdlib_copy.mkdir(parents=True)
        for entry in stdlib.iterdir():
            if not entry.name.endswith("-packages") and entry.name != "ensurepip":
                (stdlib_copy / entry.name).symlink_to(entry)
        (stdlib_copy / "ensurepip.py").write_text(FAKE_ENSUREPIP)
        self.stub_directory = directory / "stubs"
        self.stub_directory.mkdir()
        (self.stub_directory / "sync").symlink_to(shutil.which("true"))  # the real one waits for every other process
        for library in stdlib.parent.glob("libpython*"):
            (stdlib_copy.parent / library.name).symlink_to(library)
        self.site_packages = Path(run_command(self.python, "-I", "-c", "import site; print(site.getsitepackages()[0])"))
        assert self.site_packages.is_relative_to(directory)
        self.site_packages.mkdir(parents=True)

    def add_fake_modules(self, **versions):
        for name, version in versions.items():
            (self.site_packages / f"{name}.py").write_text(f"__version__ = {version!r}\n")

    def run_installer(self, *options, **environment):
        command = [DEPLOY_DIRECTORY / "install.sh", "--root", self.root, "--python", self.python, *options]
        environment |= {"PIP_COMPILE": "0", "PATH": f"{self.stub_directory}:{os.environ['PATH']}"}
        return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})

    def assert_install_error(self, *options):
        result = self.run_installer(*options)
        assert result.returncode == 2
        assert not (self.root / "opt").exists()
        (message,) = result.stderr.splitlines()
        return message


@pytest.fixture(scope="module")
def installed_board(tmp_path_factory):
    board = FakeBoard(tmp_path_factory.mktemp("board"))
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", board.site_packages]
    run_command(*pip, BOARD_NUMPY, BOARD_OPENCV)
    # As with apt's OpenCV, pip must have no record of it.
    shutil.rmtree(next(board.site_packages.glob("opencv*.dist-info")))
    board.add_fake_modules(picamera2="0.3")
    # Linking the other dependencies avoids downloading them.
    for entry in PIP_DIRECTORY.parent.iterdir():
        if not re.match(r"numpy|cv2|opencv|picamera2|sprayline|pip|__|.*\.pth$", entry.name):
            (board.site_packages / entry.name).symlink_to(entry)
    board.camera_stack = run_command(board.python, "-I", "-c", PRINT_CAMERA_STACK)
    result = board.run_installer("--hotspot")
    assert result.returncode == 0, result.stderr
    return board


@pytest.mark.fault_row(27)
def test_install_preserves_system_camera_stack(installed_board):
    assert (
        run_command(installed_board.venv / "bin/python", "-I", "-c", PRINT_CAMERA_STACK) == installed_board.camera_stack
    )
    assert run_command(installed_board.python, "-I", "-c", PRINT_CAMERA_STACK) == installed_board.camera_stack
    assert "replay" in run_command(installed_board.root / "usr/local/bin/sprayline", "--help")


@pytest.mark.fault_row(27)
def test_later_pip_install_preserves_camera_stack(installed_board):
    run_command(
        installed_board.venv / "bin/python", "-m", "pip", "install", "--upgrade", "numpy", "opencv-python-headless"
    )
    assert (
        run_command(installed_board.venv / "bin/python", "-I", "-c", PRINT_CAMERA_STACK) == installed_board.camera_stack
    )


def test_service_is_installed_but_not_enabled(installed_board):
    unit = installed_board.root / "etc/systemd/system/sprayline.service"
    assert all(path.is_file() and not path.is_symlink() for path in unit.parent.iterdir())
    (command,) = re.findall(r"^ExecStart=(.*)", unit.read_text(), re.MULTILINE)
    program, *arguments = shlex.split(command)
    assert os.access(f"{installed_board.root}{program}", os.X_OK)
    options = dict(zip(arguments[1::2], arguments[2::2], strict=False))
    assert load_rig(Path(f"{installed_board.root}{options['--config']}")).camera.backend == "picamera2"
    assert Path(f"{installed_board.root}{options['--out']}").is_dir()


def test_console_and_hotspot_have_private_passwords_of_their_own(installed_board):
    root = installed_board.root
    paths = [root / name for name in PASSWORD_FILES]
    console_password = paths[0].read_text().strip()
    (wifi_password,) = re.findall(r"^psk=(.*)", paths[1].read_text(), re.MULTILINE)
    assert len(console_password) == len(wifi_password) == 19
    assert console_password != wifi_password
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o600, 0o600]
    assert "CONSOLE_HOST=10.42.0.1" in (root / "etc/sprayline/console.env").read_text()
    assert "CONSOLE_HOST=127.0.0.1" in (DEPLOY_DIRECTORY / "console.env").read_text()
    assert list(installed_board.venv.glob("lib/*/site-packages/sprayline/web/static/screens/fly/*.js"))


def test_console_unit_passes_valid_options():
    unit = (DEPLOY_DIRECTORY / "sprayline-console.service").read_text()
    (command,) = re.findall(r"^ExecStart=(.*)", unit, re.MULTILINE)
    parameters = inspect.signature(run_serve).parameters
    assert all(option.replace("-", "_") in parameters for option in re.findall(r" --(\S+)", command))
    (shutdown_path,) = re.findall(r"--shutdown-file (\S+)", command)
    assert f"PathExists={shutdown_path}\n" in (DEPLOY_DIRECTORY / "sprayline-shutdown.path").read_text()


def test_failed_upgrade_preserves_working_install(installed_board):
    expected = sorted(installed_board.venv.parent.iterdir()), installed_board.venv.resolve()
    result = installed_board.run_installer(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(installed_board.root))
    assert result.returncode == 2
    assert "Nothing in use was changed" in result.stderr
    assert (sorted(installed_board.venv.parent.iterdir()), installed_board.venv.resolve()) == expected


def test_upgrade_preserves_settings_models_and_records(installed_board):
    names = "etc/sprayline/rig.yaml", "etc/sprayline/service.env", "etc/sprayline/spray.model"
    files = [installed_board.root / name for name in (*names, *PASSWORD_FILES, "var/lib/sprayline/records/flight.mcap")]
    for file in files:
        with file.open("a") as stream:
            stream.write("# the operator's own\n")
    expected = [file.read_text() for file in files]
    previous_venv = installed_board.venv.resolve()
    result = installed_board.run_installer("--hotspot", "--no-ground")
    assert result.returncode == 0, result.stderr
    assert [file.read_text() for file in files] == expected
    assert not previous_venv.exists()
    assert "replay" in run_command(installed_board.root / "usr/local/bin/sprayline", "--help")


@pytest.mark.parametrize(
    ("versions", "options", "expected_text"),
    [
        ({"numpy": "1.24.2", "cv2": "4.5.4"}, [], "OpenCV is 4.5.4, and 4.6 is needed"),
        ({"numpy": "1.24.2"}, [], "python3-opencv"),
        ({"cv2": "4.10.0"}, [], "python3-numpy"),
        ({}, ["--board", "toaster"], "--board jetson"),
        ({}, ["--python", "/no/python"], "Python 3.10"),
        ({}, ["--root", ""], "--root needs a value"),
        ({}, ["--enable"], "not an option"),
    ],
)
def test_invalid_system_or_option_is_rejected_before_writing(tmp_path, versions, options, expected_text):
    board = FakeBoard(tmp_path)
    board.add_fake_modules(**versions)
    assert expected_text in board.assert_install_error(*options)


class CameraStackRunner:
    """Runs the steps of camera_stack.py. The test simulates what pip installs between them."""

    def __init__(self, directory, cv2_prefix="", **versions):
        board = FakeBoard(directory)
        board.add_fake_modules(**versions)
        opencv = board.site_packages / "cv2.py"
        opencv.write_text(cv2_prefix + opencv.read_text())
        self.snapshot_path = directory / "stack.json"
        self.venv = board.venv
        run_command(board.python, "-I", DEPLOY_DIRECTORY / "camera_stack.py", "record", self.snapshot_path)
        run_command(board.python, "-m", "venv", "--without-pip", "--system-site-packages", self.venv)
        assert self.run_step("constrain").returncode == 0
        (self.site_packages,) = self.venv.glob("lib/*/site-packages")

    def run_step(self, name):
        command = [self.venv / "bin/python", "-I", DEPLOY_DIRECTORY / "camera_stack.py", name, self.snapshot_path]
        return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["numpy", "cv2", "picamera2"])
@pytest.mark.parametrize("text", ["__version__ = '9.0'", "raise ValueError('numpy.dtype size changed')"])
@pytest.mark.fault_row(27)
def test_shadowed_or_broken_module_fails_verification(tmp_path, name, text):
    runner = CameraStackRunner(tmp_path, numpy="1.24.2", cv2="4.6.0", picamera2="0.3")
    assert runner.run_step("verify").returncode == 0
    (runner.site_packages / f"{name}.py").write_text(text)
    result = runner.run_step("verify")
    assert result.returncode == 2
    assert f"the system's {name}" in result.stderr.lower()


def test_old_system_numpy_is_supplemented_by_newer_1x(tmp_path):
    runner = CameraStackRunner(tmp_path, numpy="1.21.5", cv2="4.8.0-dev")
    assert (runner.venv / "constraints.txt").read_text().split() == ["numpy>=1.24,<2", "opencv-python-headless==4.8.0"]
    (runner.site_packages / "numpy.py").write_text("__version__ = '1.26.4'")
    result = runner.run_step("verify")
    assert result.returncode == 0
    assert "Added numpy 1.26.4" in result.stdout


@pytest.mark.parametrize(
    ("version", "expected_status", "expected_text"), [("4.8.0", 0, "system's cv2 4.8.0"), ("4.5.4", 2, "is 4.5.4")]
)
def test_opencv_is_verified_with_the_newer_numpy(tmp_path, version, expected_status, expected_text):
    runner = CameraStackRunner(
        tmp_path, "import numpy; assert numpy.__version__ > '1.22'\n", numpy="1.21.5", cv2=version
    )
    (runner.site_packages / "numpy.py").write_text("__version__ = '1.26.4'")
    result = runner.run_step("verify")
    assert result.returncode == expected_status
    assert expected_text in result.stdout + result.stderr


def test_minimum_versions_match_pyproject():
    spec = importlib.util.spec_from_file_location("camera_stack", DEPLOY_DIRECTORY / "camera_stack.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    project = (REPOSITORY / "pyproject.toml").read_text()
    assert f'"numpy>={module.MIN_VERSIONS["numpy"]}"' in project
    assert f'"opencv-python-headless>={module.MIN_VERSIONS["cv2"]}"' in project


@pytest.mark.parametrize(
    ("board", "backend", "port"), [("raspberry-pi", "picamera2", "ttyAMA0"), ("jetson", "gstreamer", "ttyTHS1")]
)
def test_example_rig_loads(board, backend, port):
    rig = load_rig(DEPLOY_DIRECTORY / f"{board}.yaml")
    assert (rig.camera.backend, rig.camera.source) == (backend, "")
    assert port in str(rig.link.address)
    assert rig.spray.enable_channel is not None


# Import attempts are recorded, not sys.modules, so that a guarded import counts even where the package is absent.
IMPORT_SCRIPT = """
import importlib, json, sys

class ImportRecorder:
    requested = set()
    def find_spec(self, name, path=None, target=None):
        self.requested.add(name.partition(".")[0])

sys.meta_path.insert(0, ImportRecorder())
for name in sys.argv[1:]:
    importlib.import_module(name)
print(json.dumps(sorted(ImportRecorder.requested)))
"""


def test_onboard_modules_import_neither_torch_nor_gdal():
    ground_only_paths = [
        REPOSITORY / path for path in ("models/train", "sprayline/output_schemas.py", "sprayline/web/work")
    ]
    modules = [
        ".".join(file.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__")
        for package in ("calibration", "edge", "firmware_bridge", "models", "sprayline")
        for file in (REPOSITORY / package).rglob("*.py")
        if file.stem != "__main__" and not any(map(file.is_relative_to, (DEPLOY_DIRECTORY, *ground_only_paths)))
    ]
    requested = set(
        json.loads(run_command(sys.executable, "-c", IMPORT_SCRIPT, *modules, "ai_edge_litert.interpreter"))
    )
    assert {"numpy", "cv2", "pymavlink"} <= requested
    assert not requested & {"torch", "torchvision", "osgeo", "rasterio", "pyogrio", "fiona"}
