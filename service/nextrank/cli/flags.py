"""Makes a command's flags from the fields of an options class, so that each is written once."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, get_args

from typer import BadParameter, Option
from typer.core import TyperCommand

from nextrank.data.options import Flag, FlagError

_SEVERAL_FILES = ("--events", "--cases")


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass becomes one flag for each of its fields."""
    parameters: dict[str, inspect.Parameter] = {}
    groups: dict[str, Any] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters |= {field.name: _flag(field) for field in _fields(parameter.annotation)}
        else:
            parameters[name] = parameter.replace(kind=parameter.KEYWORD_ONLY)

    @wraps(command)
    def run(**given: Any) -> None:
        made = {}
        for name, group in groups.items():
            values = {field.name: given[field.name] for field in _fields(group)}
            made[name] = group(**{key: v for key, v in values.items() if v is not None})
        try:
            command(**{n: (given | made)[n] for n in inspect.signature(command).parameters})
        except FlagError as error:
            raise BadParameter(str(error)) from None

    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run


class SeveralFiles(TyperCommand):
    """Takes `--events a.csv b.csv`, as a shell expands `--events *.csv`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt_out: list[str] = []
        for argument in args:
            follows_a_file = len(spelt_out) > 1 and spelt_out[-2] in _SEVERAL_FILES
            if follows_a_file and not argument.startswith("-"):
                spelt_out.append(spelt_out[-2])
            spelt_out.append(argument)
        return super().parse_args(ctx, spelt_out)


def _fields(group: Any) -> list[dataclasses.Field[Any]]:
    """Those that have a `Flag`, the required ones first."""
    fields = [f for f in dataclasses.fields(group) if Flag in map(type, get_args(f.type))]
    return sorted(fields, key=lambda field: field.default is not dataclasses.MISSING)


def _flag(field: dataclasses.Field[Any]) -> inspect.Parameter:
    python_type, flag = get_args(field.type)
    option = Option(
        help=flag.help,
        show_default=flag.default or True,
        min=flag.least,
        max=flag.most,
        rich_help_panel=flag.panel,
    )
    default = None if field.default == () else field.default
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if default is dataclasses.MISSING else default,
        annotation=Annotated[flag.takes or python_type, option],
    )
