"""`nextrank rollback`."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def rollback(
    bundle: Annotated[Path, Argument(help="The folder that `nextrank train --out` wrote.")],
) -> None:
    """Go back to the previous bundle. Running services follow, and drop no request."""
    from nextrank.bundle.swapping import roll_back
    from nextrank.experiments.reloading import ask_for_reload

    version = roll_back(bundle)
    ask_for_reload(bundle)
    print(f"{bundle} is {version} again, and services that use it are reloading.")
    print("The same command undoes this.")
