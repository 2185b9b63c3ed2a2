"""The options that select the sheet, columns and rows of a trial's table."""

from enum import Enum
from typing import Annotated

from typer import Option


class MatchChoice(Enum):
    PLOT = "plot"
    POSITION = "position"


SheetOption = Annotated[str | None, Option(metavar="NAME", help="Sheet to read, if several in the workbook match.")]
ColumnOption = Annotated[
    list[str] | None,
    Option(metavar="ROLE=HEADER", help="Header of a column, such as plot=Entry. Repeat it for each column."),
]
WhereOption = Annotated[
    list[str] | None,
    Option(metavar="HEADER=VALUE", help="Read only the rows with this value, such as date=2026-06-10. Repeatable."),
]
MatchOption = Annotated[MatchChoice | None, Option(help="Match rows to plots by plot name, or by row and column.")]
