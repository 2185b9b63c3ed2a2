"""The options that the train, compare, evaluate, export and predict commands share.

An option that is omitted is None, and takes the default of the model's family.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from models.fit.grader_config import TrainingDevice, TrainingRecipe
from sprayline.options import CpuBackend

DatasetArgument = Annotated[
    Path,
    Argument(
        metavar="DATASET",
        help="A directory with a subdirectory of images per class, or with images/ and masks/. "
        "It may contain a groups.csv.",
    ),
]
ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A model from `sprayline learn`, `train` or `export`.")]
BackendOption = Annotated[
    CpuBackend | None, Option(case_sensitive=False, help="The runtime for an int8 model. Default: litert.")
]
TargetOption = Annotated[
    int | None, Option(min=0, max=255, metavar="MASK_VALUE", help="The mask value of the class to segment.")
]
StressThresholdsOption = Annotated[
    str | None,
    Option(
        "--levels",
        metavar="MILD,SEVERE",
        help="The target pixel ratios at which a segmenter reports mild and severe stress, such as 0.05,0.165.",
    ),
]


def _declare_fit_options(
    *,
    dataset_directory: DatasetArgument,
    recipe: Annotated[
        TrainingRecipe | None,
        Option(case_sensitive=False, help="Train a grader as its paper does, or with Sprayline's faster default."),
    ] = None,
    size_px: Annotated[
        int | None,
        Option("--size", metavar="PIXELS", help="The side of a network's input. Default: 64, or 224 for leaf-cnn."),
    ] = None,
    width: Annotated[float | None, Option(help="A ShuffleNet's channel multiplier: 0.5 (default) or 1.0.")] = None,
    epochs: Annotated[
        int | None, Option(min=1, max=10_000, help="Passes over the training set. Default: chosen from its size.")
    ] = None,
    seed: Annotated[
        int, Option(min=0, max=2**31, help="The random seed of the folds, the initial weights and the augmentation.")
    ] = 0,
    pretrained: Annotated[
        bool | None,
        Option(help="Start from the ImageNet weights on Hugging Face, if the network has any. Default: yes."),
    ] = None,
    scratch_backbone: Annotated[
        str | None,
        Option(
            "--from-scratch",
            parser=str.lower,
            metavar="BACKBONE",
            help="Start this one member of an ensemble from random weights, such as resnet101.",
        ),
    ] = None,
    device: Annotated[
        TrainingDevice | None,
        Option(case_sensitive=False, help="The device to train on. Default: a GPU if there is one."),
    ] = None,
    target: TargetOption = None,
    enhance: Annotated[
        bool | None, Option(help="Apply gamma correction and CLAHE to a grader's input, for dim images. Default: no.")
    ] = None,
    feature_set: Annotated[
        str | None,
        Option("--features", parser=str.lower, metavar="NAME", help="A leaf classifier's feature set: hsv or texture."),
    ] = None,
) -> None:
    """The signature declares the options that `train` and `compare` share, named as the fields of `FitOptions`."""


def add_fit_options(command: Callable[..., None]) -> Callable[..., None]:
    """Declare the shared options to Typer, which passes them to the `**fit_options` parameter of `command`."""
    *own_parameters, _ = inspect.signature(command).parameters.values()
    parameters = [*own_parameters, *inspect.signature(_declare_fit_options).parameters.values()]
    command.__dict__["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
