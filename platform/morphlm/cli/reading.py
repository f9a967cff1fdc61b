"""The options that say how files are read, which several commands share."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.languages import canonical
from morphlm.settings import InputFormat, InputSettings, NormalizeSettings

Command = Callable[..., None]


def _option(kind: Any, help: str, *names: str, **more: Any) -> Any:
    return Annotated[kind, typer.Option(*names, help=help, **more)]


OF_BYTES = {
    "encoding": _option(str | None, "Of files that are not UTF-8 or UTF-16.", metavar="NAME"),
    "skip_bad_lines": _option(bool, "Leave out lines with bad bytes.", "--skip-bad-lines"),
    "max_expansion": _option(int, "How many times its size a file may unpack to.", metavar="N"),
}
_OF_FORMATS = {
    "format": _option(InputFormat | None, "Default: by content and name."),
    "column": _option(str | None, "The text's column, field or element.", metavar="NAME"),
}
OF_LANGUAGE = {
    "language": _option(str | None, "The text's language, such as tr or uz-Cyrl.", metavar="CODE")
}
_OF_SENTENCES = {
    "split_sentences": _option(bool, "Split paragraphs into sentences.", "--split-sentences"),
    "wrapped": _option(bool | None, "Whether they are hard-wrapped. Default: by their look."),
    "drop_duplicates": _option(bool, "Keep the first of equal sentences.", "--drop-duplicates"),
    "drop_digits": _option(bool, "Drop sentences that have a digit.", "--drop-digits"),
}


def _with(options: dict[str, Any]) -> Callable[[Command], Command]:
    """The command's keyword `input` gets the `InputSettings` that these options make."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            settings = _settings({name: arguments.pop(name) for name in options})
            command(**arguments, input=settings)

        own = [x for x in inspect.signature(command).parameters.values() if x.name != "input"]
        keyword, defaults = inspect.Parameter.KEYWORD_ONLY, InputSettings()
        added = [
            inspect.Parameter(name, keyword, default=getattr(defaults, name), annotation=option)
            for name, option in options.items()
        ]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {x.name: x.annotation for x in (*own, *added)}
        return run

    return decorate


def _settings(values: dict[str, Any]) -> InputSettings:
    if (tag := values.get("language")) is not None:
        with suppress(ValueError):  # an unknown code can still be one to split sentences by
            values = values | {"language": canonical(tag)}
    try:
        return InputSettings(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if not problem["loc"]:
            raise InputError("--wrapped", cause, "Give --split-sentences too") from None
        flag = f"--{problem['loc'][0]}".replace("_", "-")
        raise InputError(f"{flag} {problem['input']}", cause, "Correct the value") from None


def in_stored_language(
    input: InputSettings, stored: NormalizeSettings, folder: str
) -> InputSettings:
    """Default `--language` to a lexicon's or model's own, and warn if it names another."""
    if input.language and input.language != stored.language:
        made = f"for the language {stored.language}" if stored.language else "with no language"
        console.warn(
            f"{storage.redacted(folder)} was made {made}, and --language {input.language} does "
            "not change how it normalises. For that, make it again with this language"
        )
    return input.model_copy(update={"language": input.language or stored.language})


reads_lines = _with(_OF_FORMATS | OF_BYTES)
"""For a command that prints one line for each that it reads."""
normalizes_lines = _with(_OF_FORMATS | OF_BYTES | OF_LANGUAGE)
reads_sentences = _with(_OF_FORMATS | OF_BYTES | OF_LANGUAGE | _OF_SENTENCES)
