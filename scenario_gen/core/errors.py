"""The errors with which a command, or one of its samples, fails without a traceback."""

import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal


class InputError(ValueError):
    """A file or an option is invalid. The exit code is 2."""


class RunError(RuntimeError):
    """The input was accepted, but the run, check or gate failed. The exit code is 1."""


@dataclass(frozen=True)
class Failure:
    """Replaces the result of a work item, so that one failed item does not stop the others."""

    message: str
    category: Literal["input", "run", "memory", "unexpected"] = "unexpected"

    def to_exception(self) -> InputError | RunError:
        """Returns the error to raise where the failure ends the whole operation."""
        return InputError(self.message) if self.category == "input" else RunError(self.message)


def call_capturing_errors(function: Callable[..., Any], *arguments: Any) -> Any:
    """Returns `function(*arguments)`, or a Failure if it raises. A Failure among `arguments` is returned instead."""
    for argument in arguments:
        if isinstance(argument, Failure):
            return argument
    try:
        return function(*arguments)
    except InputError as error:
        return Failure(str(error), "input")
    except RunError as error:
        return Failure(str(error), "run")
    except Exception as error:
        # torch's OutOfMemoryError is recognized by name, so that torch need not be imported.
        is_out_of_memory = "MemoryError" in type(error).__name__
        return Failure(traceback.format_exc(), "memory" if is_out_of_memory else "unexpected")


def format_suggestion(word: str, known_words: Iterable[str]) -> str:
    """Returns a sentence that suggests the closest of `known_words` to `word`, or lists them if none is close."""
    known_words = list(known_words)
    matches = get_close_matches(word.lower(), known_words, n=1)
    if matches:
        return f"Did you mean '{matches[0]}'?"
    return f"Known: {', '.join(known_words) or 'none'}."


def summarize_exception(error: BaseException) -> str:
    """Returns the first line of a third-party `error`'s message, or the name of its type if it has no message."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]
