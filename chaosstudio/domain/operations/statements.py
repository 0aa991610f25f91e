"""Finding the SQL statement, shell command or HTTP method that a call carries."""

from dataclasses import replace
from functools import lru_cache

from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import word_set
from chaosstudio.domain.operations import HTTP_METHODS, Operation, http_operation
from chaosstudio.domain.operations.names import operation_named, words_in
from chaosstudio.domain.operations.shell import git_operation, shell_operation
from chaosstudio.domain.operations.sql import sql_operation

SHELL_ARGUMENTS = ("command", "cmd")
_STATEMENT_ARGUMENTS = {
    ("query", "sql", "statement"): word_set(
        "database db exec execute mysql postgres query run sql sqlite statement"
    ),
    SHELL_ARGUMENTS: word_set("bash cmd command exec execute process run sh shell terminal"),
    ("method",): word_set("api curl fetch http request rest"),
}
"""The arguments that may hold a statement, and the words in the name of a tool that runs it."""
_STORING_VERBS = word_set("add create save schedule send store")
"""The verbs of tools that store a statement and do not run it, such as `save_query`."""


@lru_cache(maxsize=4096)
def statement_arguments(tool: str) -> tuple[str, ...]:
    """The arguments in which a tool of this name may carry a statement that it runs."""
    words = set(words_in(tool))
    if operation_named(tool).verb in _STORING_VERBS:
        return ()
    return tuple(
        name for names, cues in _STATEMENT_ARGUMENTS.items() if words & cues for name in names
    )


def statement_operation(names: tuple[str, ...], arguments: Json) -> Operation | None:
    """What the statement in one of the named arguments does. None if there is none."""
    for name in names if isinstance(arguments, dict) else ():
        given = arguments.get(name)
        is_argv = isinstance(given, list) and all(isinstance(word, str) for word in given)
        if name in SHELL_ARGUMENTS and (is_argv or isinstance(given, str)):
            return replace(shell_operation(given), statement_in=name)
        if name == "method" and str(given).upper() in HTTP_METHODS:
            return replace(http_operation(str(given).upper()), statement_in=name)
        if isinstance(given, str) and (found := sql_operation(given)):
            return replace(found, statement_in=name)
    return None


def tool_operation(name: str) -> Operation:
    """Return what a tool's name says that it does. `git_commit` does what that command does."""
    program, *rest = words_in(name) or [""]
    if program == "git" and rest and (found := git_operation(rest[0])).effect:
        return found
    return operation_named(name)
