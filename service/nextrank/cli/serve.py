"""`nextrank serve`."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from nextrank.cli.flags import with_flags
from nextrank.cli.options import BackendsFlag, BundleFlag, CatalogFlag, ConfigFlag, LlmFlag
from nextrank.data.options import ItemOptions, changed
from nextrank.errors import ConfigError

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from nextrank.settings import Settings


@with_flags
def serve(
    *,
    bundle: BundleFlag = None,
    catalog: CatalogFlag = None,
    llm: LlmFlag = None,
    backends: BackendsFlag = None,
    config: ConfigFlag = None,
    state: Annotated[
        str | None,
        Option(metavar="DIR|URL", help="Keep events, items and rankings in a folder or in Redis."),
    ] = None,
    retrain_every: Annotated[
        str | None,
        Option(metavar="24h", help="Run `nextrank retrain` this often, at low priority."),
    ] = None,
    host: Annotated[str | None, Option(help="Where to listen.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, Option(help="The port.", show_default="8000")] = None,
    workers: Annotated[int | None, Option(help="Worker processes.", show_default="1")] = None,
    allow_no_auth: Annotated[
        bool, Option("--allow-no-auth", help="Listen beyond loopback without NEXTRANK_API_KEYS.")
    ] = False,
    columns: ItemOptions,
) -> None:
    """Serve POST /rerank. SIGHUP loads a new bundle, catalog or settings file."""
    from nextrank.experiments.reloading import watch_for_reload
    from nextrank.http import supervisor
    from nextrank.live.summing import keeping_sums
    from nextrank.settings import api_keys, load_settings
    from nextrank.telemetry.logs import configure_logging
    from nextrank.training.retraining.schedule import check_schedule, keep_retraining

    flags = {
        "bundle": bundle,
        "catalog": catalog,
        "catalog_columns": changed(columns, ItemOptions) or None,
        "llm": llm,
        "backends": backends,
        "config": config,
        "state": state,
        "retrain_every": retrain_every,
        "host": host,
        "port": port,
        "workers": workers,
        "allow_no_auth": allow_no_auth or None,
    }
    settings = load_settings(flags)
    check_exposure(settings, api_keys())
    check_schedule(settings)
    configure_logging(settings.log_level)
    if not sys.stderr.isatty():  # the hub's and transformers' bars would break the JSON Lines
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    watch_for_reload(read_settings := partial(load_settings, flags))
    with ExitStack() as background:

        def when_ready() -> None:
            keep_retraining(read_settings, supervisor.stop_with_supervisor)
            background.enter_context(keeping_sums(read_settings))

        if not supervisor.run(partial(_worker_app, flags), settings, when_ready):
            raise Exit(1)


def check_exposure(settings: "Settings", keys: Sequence[str]) -> None:
    from nextrank.http.supervisor import is_loopback
    from nextrank.settings import API_KEYS

    if not (keys or settings.allow_no_auth or is_loopback(settings.host)):
        raise ConfigError(
            f"Anyone who can reach {settings.host or 'this machine'} could use this service. Set "
            f"{API_KEYS}, or pass --allow-no-auth if something else controls access."
        )


def _worker_app(flags: Mapping[str, Any]) -> "ASGIApp":
    """Imports here, so that the supervisor never loads what only workers need."""
    from nextrank.cli.startup import start_worker

    return start_worker(flags)
