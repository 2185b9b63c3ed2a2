"""The options that describe labelled images, which the learn, predict and evaluate commands share."""

from typing import Annotated

from typer import Option

GsdOption = Annotated[
    float | None,
    Option("--gsd", metavar="METRES", help="Metres of ground per pixel. Default: from each image's metadata."),
]
TrustGsdOption = Annotated[
    bool, Option("--trust-gsd", help="Use --gsd even if it contradicts the metadata of a photograph.")
]
SprayLabelsOption = Annotated[
    list[str] | None, Option("--spray", metavar="LABELS", help="Labels or class numbers that mean spray: tree,vine.")
]
NonSprayLabelsOption = Annotated[
    list[str] | None, Option("--non-spray", metavar="LABELS", help="Labels that mean non-spray.")
]
UnsureLabelsOption = Annotated[list[str] | None, Option("--unsure", metavar="LABELS", help="Labels to ignore.")]
RestIsNonSprayOption = Annotated[
    bool, Option("--rest-is-non-spray", help="Treat unlabelled ground as non-spray. All crop must be labelled.")
]
