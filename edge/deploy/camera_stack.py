"""Prevents pip from replacing the board's numpy, OpenCV and picamera2, which are compiled against each other.

install.sh runs the step `record` in the system's Python. In the new environment it runs `constrain` before pip and
`verify` after it. Sprayline is not installed yet, so this script uses only the standard library.
"""

import importlib
import importlib.util
import json
import re
import sys
import sysconfig
from pathlib import Path
from typing import NoReturn

# The same minimum versions as in pyproject.toml.
MIN_VERSIONS = {"numpy": "1.24", "cv2": "4.6"}
INSTALL_HINTS = {
    "numpy": "Install python3-numpy with apt.",
    "cv2": "Install python3-opencv (Raspberry Pi OS) or libopencv-python (JetPack 6 or 7) with apt.",
}

ModuleInfoByName = dict[str, dict[str, str]]


def record_system_modules(snapshot_path: Path) -> None:
    modules = {name: _probe_module(name) for name in ("numpy", "cv2", "picamera2")}
    has_old_numpy = "version" in modules["numpy"] and _is_too_old(modules["numpy"], "numpy")
    if has_old_numpy and "error" in modules["cv2"] and importlib.util.find_spec("cv2"):
        # OpenCV 4.8.0 can fail on numpy 1.21 and work on the numpy that is about to be added. `verify` decides.
        modules["cv2"] = {"version": MIN_VERSIONS["cv2"]}
    for name, hint in INSTALL_HINTS.items():
        if "error" in modules[name]:
            _exit_with_error(
                f"The system's {name} does not import ({modules[name]['error']}). {hint} "
                "Remove any numpy or OpenCV that `sudo pip` put over it."
            )
    _validate_opencv_version(modules["cv2"])
    if has_old_numpy:
        print(
            f"The system's numpy {modules['numpy']['version']} is older than {MIN_VERSIONS['numpy']}. "
            "It is kept, and Sprayline gets its own numpy 1.x, which the system's OpenCV can use."
        )
    snapshot_path.write_text(json.dumps(modules))


def write_pip_constraints(snapshot_path: Path) -> None:
    modules: ModuleInfoByName = json.loads(snapshot_path.read_text())
    opencv_version = ".".join(map(str, _parse_version(modules["cv2"]["version"])))
    # pip cannot see an OpenCV that came from apt, or knows it by another name. This empty entry declares it.
    dist_info_directory = Path(sysconfig.get_path("purelib"), f"opencv_python_headless-{opencv_version}.dist-info")
    dist_info_directory.mkdir()
    (dist_info_directory / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: opencv-python-headless\nVersion: {opencv_version}\n"
    )
    (dist_info_directory / "INSTALLER").write_text("the system\n")

    # A module compiled against numpy 1.x runs on any later 1.x, and on no 2.x.
    numpy_specifier = (
        f">={MIN_VERSIONS['numpy']},<2"
        if _is_too_old(modules["numpy"], "numpy")
        else f"=={modules['numpy']['version']}"
    )
    constraints_path = Path(sys.prefix, "constraints.txt")
    constraints_path.write_text(f"numpy{numpy_specifier}\nopencv-python-headless=={opencv_version}\n")
    # Later installs into the environment use the same constraints.
    Path(sys.prefix, "pip.conf").write_text(f"[install]\nconstraint = {constraints_path.as_uri()}\n")


def verify_modules(snapshot_path: Path) -> None:
    modules: ModuleInfoByName = json.loads(snapshot_path.read_text())
    for name, system_info in modules.items():
        if "error" in system_info:
            print(f"No {name}: {system_info['error']}. Only its own camera backend needs it.")
            continue
        current_info = _probe_module(name)
        if "error" in current_info:
            _exit_with_error(
                f"The system's {name} does not import in the new environment ({current_info['error']}). "
                "Nothing in use was changed. Upgrade the system with apt, and install again."
            )
        if name == "cv2":
            _validate_opencv_version(current_info)
        if name == "numpy" and _is_too_old(system_info, name):
            print(f"Added numpy {current_info['version']}, for Sprayline alone.")
        elif Path(current_info["file"]).is_relative_to(sys.prefix):
            _exit_with_error(
                f"pip put {current_info['file']} over the system's {name}. "
                "Nothing in use was changed. Clear pip's own settings (`pip config list`), and install again."
            )
        else:
            print(f"Kept the system's {name} {current_info['version']}".rstrip() + f" ({current_info['file']}).")


def _probe_module(name: str) -> dict[str, str]:
    """Return the module's `version` and `file`, or the `error` that prevents its import."""
    try:
        module = importlib.import_module(name)
    except Exception as error:  # an ABI mismatch raises ValueError, AttributeError and others
        return {"error": " ".join(str(error).split())[:200]}
    if not module.__file__:
        return {"error": "its directory is empty"}
    return {"version": getattr(module, "__version__", ""), "file": module.__file__}


def _parse_version(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:3]]


def _is_too_old(module_info: dict[str, str], name: str) -> bool:
    return _parse_version(module_info["version"]) < _parse_version(MIN_VERSIONS[name])


def _validate_opencv_version(module_info: dict[str, str]) -> None:
    if _is_too_old(module_info, "cv2"):
        _exit_with_error(
            f"The system's OpenCV is {module_info['version']}, and {MIN_VERSIONS['cv2']} is needed. "
            f"{INSTALL_HINTS['cv2']}"
        )


def _exit_with_error(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    steps = {"record": record_system_modules, "constrain": write_pip_constraints, "verify": verify_modules}
    steps[sys.argv[1]](Path(sys.argv[2]))
