"""`nextrank check`."""

from typing import TYPE_CHECKING

from typer import Exit, echo

from nextrank.cli.flags import with_flags
from nextrank.cli.options import BackendsFlag, BundleFlag, CatalogFlag, ConfigFlag, LlmFlag
from nextrank.data.options import ItemOptions, changed

if TYPE_CHECKING:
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
) -> None:
    """Send one small request through each backend that `serve` would load. Paid ones are billed."""
    import asyncio

    from nextrank.settings import load_settings

    flags = {"bundle": bundle, "catalog": catalog, "llm": llm, "backends": backends}
    reading = changed(columns, ItemOptions) or None
    settings = load_settings({**flags, "config": config, "catalog_columns": reading})
    if not asyncio.run(_report(settings)):
        raise Exit(1)


async def _report(settings: "Settings") -> bool:
    from nextrank.engine.trial import try_backends

    outcomes = []
    async for trial in try_backends(settings):
        echo(f"{'ok' if trial.works else 'FAILED':<7} {trial.name:<12} {trial.detail}")
        outcomes.append(trial.works)
    echo(f"{sum(outcomes)} of {len(outcomes)} backends work.")
    return all(outcomes)
