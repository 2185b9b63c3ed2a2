"""The options for multispectral input and nitrogen prescriptions that `plots`, `features` and `predict` share."""

from pathlib import Path
from typing import Annotated

from typer import Option

ReflectanceScaleOption = Annotated[
    float | None,
    Option(metavar="VALUE", help="Stored value of a reflectance of 1, such as 32768, if the file does not state it."),
]
LayerOption = Annotated[
    list[str] | None,
    Option(metavar="[INDEX=]FILE", help="GeoTIFF of NDVI, GNDVI, NDRE, LCI or OSAVI. Repeat it for each index."),
]
LayerScaleOption = Annotated[
    str | None,
    Option(metavar="SCALE[,OFFSET]", help="Scale of each --layer that does not state one, such as 0.0001."),
]
SoilMaskOption = Annotated[bool, Option("--soil-mask", help="Measure indices, colour and texture on vegetation only.")]
RateUnitOption = Annotated[
    str | None, Option(metavar="l/ha|kg-n/ha", help="Unit of --rates. kg-n/ha needs --concentration. Default: l/ha.")
]
ConcentrationOption = Annotated[
    str | None, Option(metavar="AMOUNT", help="Nitrogen in the product: 390g/L for a liquid, or 27% for a solid.")
]
BoundaryOption = Annotated[
    Path | None, Option(metavar="FILE", help="The field's boundary. The ground outside it is non-crop.")
]
