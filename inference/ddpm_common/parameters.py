"""Spelling out declared options as a function's parameters, for typer and for editors."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Annotated, Any, get_args, is_typeddict

from ddpm_core.options import Option, declared

_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def spelled_out[Function: Callable[..., Any]](function: Function) -> Function:
    """Name the keywords behind `**options: Unpack[...]`, so that help() and notebooks list them."""
    signature = inspect.signature(function)
    *named, rest = signature.parameters.values()
    keywords = [
        inspect.Parameter(name, _KEYWORD, default=None, annotation=kind)
        for name, (kind, _) in declared(*get_args(rest.annotation)).items()
    ]
    function.__signature__ = signature.replace(parameters=named + keywords)  # type: ignore[attr-defined]
    return function


def _for_typer(owner: type, name: str, kind: Any, option: Option) -> inspect.Parameter:
    import typer

    if option.parse:
        (typed,) = inspect.signature(option.parse).parameters.values()
        kind = typed.annotation | None
    annotation = Annotated[kind, typer.Option(*option.flags, help=option.help)]
    default = getattr(owner, name, None)
    return inspect.Parameter(name, _KEYWORD, default=default, annotation=annotation)


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` an option for each field of each parameter that is a class of options."""
    parameters, groups = [], {}
    for name, parameter in inspect.signature(command).parameters.items():
        owner: Any = parameter.annotation
        if is_dataclass(owner) or is_typeddict(owner):
            groups[name] = owner
            parameters += [_for_typer(owner, key, *each) for key, each in declared(owner).items()]
        else:
            parameters.append(parameter.replace(kind=_KEYWORD))

    @functools.wraps(command)
    def grouping(**typed: Any) -> None:
        for name, owner in groups.items():
            values = {
                key: option.parse(value) if option.parse else value
                for key, (_, option) in declared(owner).items()
                if (value := typed.pop(key)) is not None
            }
            typed[name] = owner(**values)
        command(**typed)

    grouping.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    grouping.__annotations__ = {each.name: each.annotation for each in parameters}
    return grouping
