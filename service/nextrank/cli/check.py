"""`nextrank check`."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, echo

from nextrank.cli.flags import with_flags
from nextrank.cli.options import BackendsFlag, BundleFlag, CatalogFlag, ConfigFlag, LlmFlag
from nextrank.data.options import ItemOptions, changed
from nextrank.errors import ConfigError, naming_missing_packages

if TYPE_CHECKING:
    from nextrank.engine.trial import BackendCheck
    from nextrank.settings import Settings


@with_flags
def check(
    *,
    bundle: BundleFlag = None,
    catalog: CatalogFlag = None,
    llm: LlmFlag = None,
    backends: BackendsFlag = None,
    config: ConfigFlag = None,
    columns: ItemOptions,
    device: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Check this device (cuda, cuda:N or cpu) in place of the backends: train, embed "
            "and rank on made-up data, and compare with the CPU. It downloads nothing.",
        ),
    ] = None,
) -> None:
    """Send one small request through each backend that `serve` would load. Paid ones are billed."""
    import asyncio

    from nextrank.settings import load_settings

    reading = changed(columns, ItemOptions) or None
    files = {"bundle": bundle, "catalog": catalog, "config": config}
    flags = {**files, "llm": llm, "backends": backends, "catalog_columns": reading}
    if device is None:
        outcomes, what = asyncio.run(_check_backends(load_settings(flags))), "backends"
    elif any(flags.values()):
        raise ConfigError("--device brings its own data and models, so it takes no other flag.")
    else:
        outcomes, what = _check_device(device), "checks"
    echo(f"{sum(outcomes)} of {len(outcomes)} {what} work.")
    if not all(outcomes):
        raise Exit(1)


async def _check_backends(settings: "Settings") -> list[bool]:
    from nextrank.engine.trial import try_backends

    return [_report(trial) async for trial in try_backends(settings)]


def _check_device(name: str) -> list[bool]:
    with naming_missing_packages("--device"):
        from nextrank.numeric.devices import choose_device, describe

        device = choose_device(name)
        echo(describe(device))
        from nextrank.selftest.checks import try_device

    return [_report(trial) for trial in try_device(device)]


def _report(trial: "BackendCheck") -> bool:
    echo(f"{'ok' if trial.works else 'FAILED':<7} {trial.name:<12} {trial.detail}")
    return trial.works
