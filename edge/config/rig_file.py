"""Loads and saves a rig's YAML file."""

from pathlib import Path

import yaml

from edge.common.config_loader import load_config
from edge.config.rig import Rig


def load_rig(path: Path) -> Rig:
    return load_config(path, Rig, "Rig", "docs/reference/settings.md")


def save_rig(path: Path, rig: Rig) -> None:
    path.write_text(yaml.safe_dump(rig.model_dump(mode="json", exclude_defaults=True), default_flow_style=None))
