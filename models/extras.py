"""The optional dependency groups (extras), and the command that adds one to this installation.

Sprayline is on no package index, so `pip install sprayline[extra]` could fetch an unrelated package. The command
therefore names the clone or wheel that pip recorded as this installation's origin, or else the extra's requirements.
"""

import json
import shlex
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

PACKAGES_BY_EXTRA = {
    "ground": (
        "av",
        "defusedxml",
        "matplotlib",
        "openpyxl",
        "PIL",
        "pyogrio",
        "pyproj",
        "pyulog",
        "rasterio",
        "scipy",
        "sklearn",
    ),
    "onnx": ("onnxruntime",),
    "season": ("dask", "distributed"),
    "train": ("litert_torch", "onnx", "onnxscript", "safetensors", "timm", "torch", "torchvision"),
}


def get_install_hint(module: str | None) -> str | None:
    """Return a message that says how to install `module`, or None if no extra provides it."""
    package = (module or "").partition(".")[0]
    for extra, packages in PACKAGES_BY_EXTRA.items():
        if package in packages:
            return f"This needs {package}, from the {extra} extra. Run: {build_install_command(extra)}"
    return None


def build_install_command(extra: str) -> str:
    if extra == "train" and sys.version_info >= (3, 14):  # pip alone cannot resolve the LiteRT converter there
        return "make train-env, in a clone, and then use .venv-train/bin/sprayline"
    return shlex.join([sys.executable, "-m", "pip", "install", *_build_pip_arguments(extra)])


def _build_pip_arguments(extra: str) -> list[str]:
    try:
        origin = json.loads(metadata.distribution("sprayline").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {"url": Path(__file__).parents[1].as_uri(), "dir_info": {"editable": True}}
    url = urlsplit(origin.get("url", ""))
    path = Path(unquote(url.path))
    if url.scheme != "file" or "vcs_info" in origin or not path.exists():
        return _list_requirements(extra)
    if origin.get("dir_info", {}).get("editable"):
        return ["--editable", f"{path}[{extra}]"]
    return [f"{path}[{extra}]"]


def _list_requirements(extra: str) -> list[str]:
    """List the third-party requirements of `extra`, expanding its references to other extras."""
    requirements = []
    for declaration in metadata.requires("sprayline") or []:
        requirement, _, marker = declaration.partition(";")
        if marker.replace("'", '"').strip() != f'extra == "{extra}"':
            continue
        if requirement.startswith("sprayline["):
            for nested_extra in requirement.removeprefix("sprayline[").rstrip("] ").split(","):
                requirements += _list_requirements(nested_extra)
        else:
            requirements.append(requirement.strip())
    return requirements
