"""The command-line options that define the layout of a trial's plots on an orthomosaic."""

from pathlib import Path
from typing import Annotated

from typer import Option

PolygonsOption = Annotated[
    Path | None, Option(metavar="FILE", help="Vector file of the plot outlines, instead of --grid.")
]
IdFieldOption = Annotated[
    str | None, Option("--id", "--id-field", help="The attribute of --polygons that names a plot.")
]
GridOption = Annotated[
    str | None, Option(metavar="ROWSxCOLUMNS", help="A grid of equal plots, not counting guard plots, such as 7x24.")
]
GuardOption = Annotated[
    str | None, Option(metavar="ROWS,COLUMNS", help="Number of guard rows and columns on each side of --grid.")
]
AlleyOption = Annotated[
    str | None,
    Option(metavar="ROWS,COLUMNS", help="Width in metres of the alleys between the rows and the columns of --grid."),
]
RotationOption = Annotated[
    float | None, Option(min=-360, max=360, help="Rotation of --grid on the mosaic, in degrees anticlockwise.")
]
BlockOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="Vector file of the outline of --grid, guard plots included. Default: the mosaic."),
]
SizeOption = Annotated[
    str | None, Option(metavar="WxH", help="Size of --grid in metres, guard plots included, instead of --block.")
]
CentreOption = Annotated[
    str | None, Option(metavar="LAT,LON", help="Centre of the --size rectangle. Default: the centre of the mosaic.")
]
