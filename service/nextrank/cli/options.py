"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

BundleFlag = Annotated[
    Path | None, Option(metavar="DIR", help="A bundle that `nextrank train` wrote.")
]
CatalogFlag = Annotated[
    Path | None, Option(metavar="FILE", help="An items file, added on top of the bundle's items.")
]
LlmFlag = Annotated[
    str | None, Option(metavar="MODEL", help="Turn on pointwise and listwise with this model.")
]
BackendsFlag = Annotated[
    str | None, Option(metavar="A,B", help="Load only these backends; the first is the default.")
]
ConfigFlag = Annotated[Path | None, Option(metavar="FILE", help="A TOML file of settings.")]
ServedStateFlag = Annotated[str | None, Option(metavar="DIR|URL", help="What `serve --state` has.")]
ServedCatalogFlag = Annotated[
    Path | None,
    Option(metavar="FILE", help="What `serve --catalog` has.", show_default="as the log names it"),
]
