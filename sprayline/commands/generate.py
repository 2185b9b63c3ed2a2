"""The `generate` commands: simulated datasets, and the networks that ship with Sprayline."""

import json
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from edge.common.errors import InputError
from edge.common.output_files import staged_output_file
from sprayline.console import print_message
from sprayline.options import OverwriteOption

app = Typer(help="Generate a simulated dataset, or a network that ships with Sprayline.", no_args_is_help=True)

DatasetDirectoryArgument = Annotated[Path, Argument(metavar="DIRECTORY", help="A new or empty directory to write.")]


@app.command("leaves")
def generate_leaves(
    directory: DatasetDirectoryArgument,
    plant_count: Annotated[int, Option("--plants", min=1, help="The number of plants for each diagnosis.")] = 50,
    image_count: Annotated[int, Option("--photographs", min=1, help="The number of images of each plant.")] = 3,
    seed: Annotated[int, Option(min=0, help="The random seed.")] = 0,
    include_blight: Annotated[bool, Option("--blight", help="Add a fifth class, which is a disease.")] = False,
) -> None:
    """Write phone images of maize leaves: healthy, or deficient in N, P or K."""
    from sim.datasets.leaves import write_leaf_dataset
    from sim.datasets.maize_leaf import BLIGHT, DIAGNOSES

    _validate_new_directory(directory)
    written_count = write_leaf_dataset(
        directory,
        (*DIAGNOSES, BLIGHT) if include_blight else DIAGNOSES,
        plants_per_diagnosis=plant_count,
        images_per_plant=image_count,
        seed=seed,
    )
    print(f"Wrote {written_count} images to {directory}")


@app.command("rapeseed")
def generate_rapeseed(
    directory: DatasetDirectoryArgument,
    image_count: Annotated[int, Option("--images", min=1, help="The number of images in the dataset.")] = 60,
    block_count: Annotated[
        int, Option("--blocks", min=1, max=100, help="The number of rows in the trial. Each has four nitrogen rates.")
    ] = 6,
    seed: Annotated[int, Option(min=0, help="The dataset's random seed. The trial uses the next one.")] = 1,
) -> None:
    """Write a segmentation dataset of purple rapeseed, and a nitrogen trial."""
    from sim.datasets.rapeseed import RapeseedTrial, generate_block_design, write_dataset

    _validate_new_directory(directory)
    write_dataset(directory / "dataset", seed, image_count)
    trial_seed = seed + 1
    rates_kg_ha = generate_block_design(trial_seed, block_count)
    RapeseedTrial.from_rates(trial_seed, rates_kg_ha).write_files(directory / "trial")
    print(f"Wrote {image_count} images and masks to {directory / 'dataset'}")
    print(f"Wrote a trial of {rates_kg_ha.size} plots to {directory / 'trial'}")


@app.command("grader")
def generate_grader(
    output_path: Annotated[Path, Option("--out", help="The model file to write.")],
    width: Annotated[float, Option(help="The network's channel multiplier: 0.5 or 1.0.")] = 0.5,
    size_px: Annotated[int, Option("--size", metavar="PIXELS", help="The side of the network's input.")] = 64,
    epoch_count: Annotated[int, Option("--epochs", min=1, help="The number of training epochs.")] = 8,
    farm_count: Annotated[int, Option("--farms", min=1, help="The number of farms to train on.")] = 120,
    held_out_farm_count: Annotated[
        int, Option("--held-out-farms", min=1, help="The number of other farms to score on.")
    ] = 50,
    patch_count: Annotated[
        int, Option("--patches", min=1, help="The number of patches for each farm and nitrogen level.")
    ] = 16,
    seed: Annotated[int, Option(min=0, help="The random seed of the weights and the camera's degradations.")] = 0,
    overwrite: OverwriteOption = False,
) -> None:
    """Train a nitrogen grader on simulated farms, and print its scores.

    The defaults rebuild the grader that ships with Sprayline. This needs the train extra.
    """
    from models.bundle import write_bundle
    from models.fit.grader_config import GraderConfig
    from sim.datasets.train_grader import FarmSampling, train_simulated_grader

    config = GraderConfig(size_px=size_px, width=width, epochs=epoch_count, seed=seed)
    sampling = FarmSampling(
        training_farm_count=farm_count, held_out_farm_count=held_out_farm_count, patches_per_level=patch_count
    )
    started_s = time.monotonic()
    with staged_output_file(output_path, overwrite) as staging_path:
        bundle = train_simulated_grader(sampling, config, log=print_message)
        write_bundle(staging_path, bundle)
    print_message(f"Wrote {output_path} after {time.monotonic() - started_s:.0f} s")
    print(json.dumps(bundle.info["scores"], indent=1))


@app.command("object-detector")
def generate_object_detector(
    data_directory: Annotated[Path, Argument(metavar="DIRECTORY", help="The directory of the public photographs.")],
    output_path: Annotated[Path, Option("--out", help="The LiteRT file to write.")],
    fraction: Annotated[float, Option(min=0.001, max=10, help="Scales the amount of data and of training.")] = 1.0,
    is_verifier: Annotated[
        bool, Option("--verifier", help="Train the network that verifies the first one's finds.")
    ] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Train the network that finds people, animals and vehicles.

    The defaults rebuild the one that ships with Sprayline. This needs the train extra.
    """
    from sim.datasets.train_object_detector import train_object_detector, train_object_verifier

    train_network = train_object_verifier if is_verifier else train_object_detector
    with staged_output_file(output_path, overwrite) as staging_path:
        staging_path.write_bytes(train_network(data_directory, fraction, print_message))
    print_message(f"Wrote {output_path}")


def _validate_new_directory(directory: Path) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} already exists. Pass a new or empty directory.")
