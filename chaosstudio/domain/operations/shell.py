"""Reading what a shell command does, from the programs that it runs and where its output goes."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from chaosstudio.data.wording import word_set
from chaosstudio.domain.operations import (
    HTTP_METHODS,
    NamedValue,
    Operation,
    Repeat,
    http_operation,
)
from chaosstudio.domain.operations.sql import sql_operation
from chaosstudio.domain.scenario import Effect

MAX_COMMAND_LENGTH = 20_000
_READS = word_set(
    """[ awk basename bc cat cd cmp cut date df diff dirname du echo egrep env expr fgrep file find
    grep head hostname id jq less ls md5sum nl printenv printf ps pwd readlink realpath rg sed
    sha256sum sleep sort stat tac tail test tr tree true uname uniq wc which whoami xxd"""
)
_REPLACES = word_set("chmod chown cp ln mkdir mv rm rmdir touch truncate")
_TEST_RUNNERS = word_set("jest mypy pytest test unittest vitest")
"""Test runners, as a program or its argument: `npm test`, `python -m pytest`."""
_SENDS = word_set("mail mailx sendmail")
_GIT_READS = word_set("blame describe diff grep log ls-files rev-list rev-parse show status")
_GIT_REPLACES = word_set("add checkout fetch init mv pull push restore rm switch")
_SUBCOMMAND_READS = word_set("describe get inspect list logs ls ps show status view")
_HAS_SUBCOMMANDS = word_set("docker helm kubectl npm pip systemctl")
_SHELLS, _DATABASES = word_set("bash sh zsh"), word_set("duckdb mysql psql sqlite3")
_SEPARATORS = word_set("&& || ; | & ( )")
_HERE_DOCUMENT = re.compile(r"<<-? ?['\"]?(\w+)['\"]?([^\n]*)\n(.*?)\n\s*\1\b", re.DOTALL)
_FLAG_OR_REDIRECTION = re.compile(r"-\S*|[<>]+")
_NO_FILE = re.compile(r"(?<!\S)2>>? ?\S+|[12&]?> ?(?:/dev/null|&[12])")
_ASSIGNMENT = re.compile(r"\w+=")
_FILE = re.compile(r"[\w~./-]*(?:/|\.[A-Za-z])[\w./-]*")
_CURL_SENDS = re.compile(r"-[a-zA-Z]*[dFT]|--(?:data|form|json|upload)\S*")


def shell_operation(command: str | list[str]) -> Operation:
    """What a command does. It writes if any part does, and reads only if every part does."""
    parts = [_simple_command(words) for words in _commands_in(command)]
    fields = tuple(field for part in parts for field in part.fields)
    writes = [part for part in parts if part.effect is Effect.WRITE]
    is_known = all(part.effect for part in parts)
    if adding := [part for part in writes if part.repeat is Repeat.ADDS]:
        return replace(adding[0], fields=fields)
    if not parts or not is_known:
        return Operation(None, fields=fields)
    repeat = Repeat.REPLACES if writes and all(part.repeat for part in writes) else None
    return replace((writes or parts)[-1], repeat=repeat, fields=fields)


def git_operation(subcommand: str) -> Operation:
    if subcommand in _GIT_READS:
        return Operation(Effect.READ, "show", (subcommand,))
    if subcommand in _GIT_REPLACES:
        return Operation(Effect.WRITE, subcommand, repeat=Repeat.REPLACES)
    if subcommand == "commit":
        return Operation(Effect.WRITE, subcommand, repeat=Repeat.ADDS)
    return Operation(None, subcommand)


def _commands_in(command: str | list[str]) -> Iterator[list[str]]:
    words: list[str] = []
    for word in [*(_split(command) if isinstance(command, str) else command), ";"]:
        if word not in _SEPARATORS:
            is_a_prefix = not words and (word == "sudo" or _ASSIGNMENT.match(word))
            words += [] if is_a_prefix else [word]
        elif words:
            yield words
            words = []


def _split(command: str) -> list[str]:
    """Split a command into words. One that cannot be parsed gives none."""
    if len(command) > MAX_COMMAND_LENGTH:
        return []
    inlined = _HERE_DOCUMENT.sub(lambda found: shlex.quote(found[3]) + found[2], command)
    lexer = shlex.shlex(_NO_FILE.sub(" ", inlined), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return [";" if not word.strip(";\n") and word else word for word in lexer]
    except ValueError:
        return []


def _simple_command(words: list[str]) -> Operation:
    program, arguments = words[0].rpartition("/")[2], words[1:]
    if program in _SHELLS and len(arguments) > 1 and arguments[0] in ("-c", "-lc"):
        return shell_operation(arguments[1])
    if program in _DATABASES and (found := next(filter(None, map(sql_operation, words)), None)):
        return found
    operation = _program_operation(program, arguments)
    if ">>" in words or (program == "tee" and {"-a", "--append"} & set(words)):
        operation = Operation(Effect.WRITE, "append", ("file",), Repeat.ADDS)
    elif (">" in words and operation.effect is Effect.READ) or program == "tee":
        operation = Operation(Effect.WRITE, "write", ("file",), Repeat.REPLACES)
    operands = (word for word in arguments if not _FLAG_OR_REDIRECTION.fullmatch(word))
    skipped = 1 if program == "git" or program in _HAS_SUBCOMMANDS else 0
    return replace(operation, fields=tuple(map(_field, operands))[skipped:])


def _program_operation(program: str, arguments: list[str]) -> Operation:
    """What a program does, leaving aside any redirection of its output."""
    if program == "git":
        words = arguments[2:] if arguments[:1] == ["-C"] else arguments
        return git_operation(next((word for word in words if not word.startswith("-")), ""))
    if program == "curl":
        return _curl_operation(arguments)
    if program == "sed" and any(word.startswith(("-i", "--in-place")) for word in arguments):
        return Operation(Effect.WRITE, "edit", ("file",))
    if program in _SENDS:
        return Operation(Effect.WRITE, "send", repeat=Repeat.ADDS)
    if program in _REPLACES:
        return Operation(Effect.WRITE, program, repeat=Repeat.REPLACES)
    changes_files = {"-delete", "-exec", "-execdir"}.intersection(arguments)
    inspects = program in _HAS_SUBCOMMANDS and _SUBCOMMAND_READS.intersection(arguments[:1])
    only_checks = _TEST_RUNNERS.intersection([program, *arguments[:2]]) and program not in _READS
    reads = (program in _READS and not changes_files) or inspects or only_checks
    return Operation(Effect.READ if reads else None, program)


def _curl_operation(arguments: list[str]) -> Operation:
    named = (word.removeprefix("-X") for word in arguments)
    default = "POST" if any(map(_CURL_SENDS.fullmatch, arguments)) else "GET"
    return http_operation(next((word for word in named if word in HTTP_METHODS), default))


def _field(word: str) -> NamedValue:
    return "path" if "://" in word or _FILE.fullmatch(word) else "text", word
