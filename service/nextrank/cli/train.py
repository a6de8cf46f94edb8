"""`nextrank train`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from nextrank.data.options import EventOptions, Holdout, ItemOptions, Ties, to_stderr
from nextrank.fitting.options import MODELS, Recipe, Repeats, TrainOptions

if TYPE_CHECKING:
    from nextrank.bundle import Manifest


def _reading(help_text: str, **more: Any) -> Any:
    return Option(help=help_text, rich_help_panel="Reading the files", **more)


def _per_model(help_text: str) -> Any:
    return Option(help=f"{help_text}: N, or sasrec=N,dcnv2=N.", show_default="the recipe's")


Text = str | None


def train(
    events: Annotated[Path, Option(help="A user, an item and an optional time a row.")],
    out: Annotated[Path, Option(help="The bundle's folder. An older bundle there is replaced.")],
    items: Annotated[Path | None, Option(help="Item ids with their text.")] = None,
    holdout: Annotated[Holdout, Option(help="What to keep out; none for production.")] = "last",
    recipe: Annotated[Recipe, Option(help="Our settings, or the study's.")] = "tuned",
    models: Annotated[Text, Option(help=", ".join(MODELS), show_default="the recipe's")] = None,
    ties: Annotated[Ties, Option(help="How to order events with equal times.")] = "hash",
    repeats: Annotated[
        Repeats | None,
        Option(help="Whether cases may offer items a user has.", show_default="follows the log"),
    ] = None,
    seed: Annotated[int, Option(help="The same seed repeats a run.", min=0, max=2**32 - 1)] = 0,
    encoder: Annotated[
        Text, Option(help="A hub name, a folder, or none.", show_default="all-MiniLM-L6-v2")
    ] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    case_users: Annotated[int, Option(help="How many held-out users get a case.", min=1)] = 5000,
    epochs: Annotated[Text, _per_model("The most epochs")] = None,
    patience: Annotated[Text, _per_model("Epochs without progress before stopping")] = None,
    max_steps: Annotated[Text, _per_model("The most steps in an epoch")] = None,
    user_column: Annotated[Text, _reading("The events' user.")] = None,
    item_column: Annotated[Text, _reading("The events' item.")] = None,
    time_column: Annotated[Text, _reading("The events' time; none keeps file order.")] = None,
    event_column: Annotated[Text, _reading("The events' type.")] = None,
    event_types: Annotated[Text, _reading("Keep only these types, such as purchase,cart.")] = None,
    rating_column: Annotated[Text, _reading("The events' rating.")] = None,
    min_rating: Annotated[float | None, _reading("Keep only ratings from this up.")] = None,
    date_format: Annotated[Text, _reading("Such as %d/%m/%Y.")] = None,
    id_column: Annotated[Text, _reading("The items' id.")] = None,
    title_column: Annotated[Text, _reading("The items' title.")] = None,
    main_category_column: Annotated[Text, _reading("The items' main category.")] = None,
    categories_column: Annotated[Text, _reading("The items' categories.")] = None,
    description_column: Annotated[Text, _reading("The items' description.")] = None,
    encoding: Annotated[str, _reading("Of CSV and TSV files, such as cp1252.")] = "utf-8",
    items_encoding: Annotated[Text, _reading("Where the items file's differs.")] = None,
    separator: Annotated[Text, _reading("An unusual separator in CSV files.")] = None,
) -> None:
    """Learn from an events file and write a bundle for `nextrank serve`."""
    options = TrainOptions(
        holdout=holdout,
        recipe=recipe,
        models=tuple(_model(name, "--models") for name in _listed(models)),
        repeats=repeats,
        seed=seed,
        encoder=encoder,
        device=device,
        case_users=case_users,
        epochs=_by_model(epochs, "--epochs"),
        patience=_by_model(patience, "--patience"),
        max_steps=_by_model(max_steps, "--max-steps"),
    )
    event_options = EventOptions(
        user_column=user_column,
        item_column=item_column,
        time_column=time_column,
        event_column=event_column,
        event_types=_listed(event_types),
        rating_column=rating_column,
        min_rating=min_rating,
        date_format=date_format,
        encoding=encoding,
        separator=separator,
        ties=ties,
        seed=seed,
    )
    item_options = ItemOptions(
        id_column=id_column,
        title_column=title_column,
        main_category_column=main_category_column,
        categories_column=categories_column,
        description_column=description_column,
        encoding=items_encoding or encoding,
        separator=separator,
    )

    from nextrank.training.files import train_from_files

    manifest = train_from_files(events, event_options, items, item_options, options, out, to_stderr)
    _print_quality(manifest)
    print(f"Wrote {out}. Serve it with: nextrank serve --bundle {shlex.quote(str(out))}")


def _listed(value: str | None) -> tuple[str, ...]:
    return tuple(part.strip() for part in (value or "").split(",") if part.strip())


def _model(name: str, flag: str) -> str:
    if name not in MODELS:
        raise BadParameter(f"{name!r} is not one of {', '.join(MODELS)}.", param_hint=flag)
    return name


def _by_model(value: str | None, flag: str) -> dict[str, int]:
    numbers: dict[str, int] = {}
    for part in _listed(value):
        name, _, number = part.rpartition("=")
        if not number.isdecimal() or int(number) < 1:
            raise BadParameter(f"{number!r} is not a whole number from 1 up.", param_hint=flag)
        numbers |= dict.fromkeys([_model(name, flag)] if name else MODELS, int(number))
    return numbers


def _print_quality(manifest: "Manifest") -> None:
    if not manifest.metrics:
        print("No event is held out, so there are no cases and no quality to report.")
    for retriever, result in manifest.metrics.items():
        coverage = result["models"][retriever]["coverage"]
        print(f"\nHeld-out quality, reranking {retriever}'s top 200 for {result['users']:,} users")
        print(f"{'':12}{'all users':>17}{f'target retrieved ({coverage:.0%})':>26}")
        print(f"{'model':12}{'NDCG@10':>9}{'HR@10':>8}{'NDCG@10':>18}{'HR@10':>8}")
        for model, quality in result["models"].items():
            ndcg, hits, share = quality["ndcg_at_10"], quality["hr_at_10"], coverage or 1
            print(f"{model:12}{ndcg:9.4f}{hits:8.4f}{ndcg / share:18.4f}{hits / share:8.4f}")
        print()
