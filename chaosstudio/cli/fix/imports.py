"""The files of a project that its Python and JavaScript scripts import."""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")
SCRIPTS = (".py", *_JAVASCRIPT)
_RELATIVE_IMPORT = re.compile(r"""\b(?:from|import|require)[\s(]*["'](\.\.?/[^"'\n]+)["']""")


def imported_by(scripts: Iterable[Path], folder: Path) -> set[Path]:
    """Return each path that the scripts could import, directly or not, when run in this folder.

    Those that do not exist are included, since a new file there would hide a library.
    """
    waiting, found = list(scripts), set[Path]()
    roots = [*{path.parent for path in waiting}, folder, folder / "src"]
    while waiting:
        if (path := waiting.pop()).suffix in SCRIPTS and os.path.isfile(path):  # noqa: PTH113
            named = _in_python(path, roots) if path.suffix == ".py" else _in_javascript(path)
            new = {Path(os.path.normpath(one)) for one in named} - found
            found |= new
            waiting += new
    return found


def _in_python(path: Path, roots: Sequence[Path]) -> Iterator[Path]:
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            modules, starts = [alias.name for alias in node.names], roots
        elif isinstance(node, ast.ImportFrom):
            modules = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
            starts = path.parents[node.level - 1 : node.level] if node.level else roots
        else:
            continue
        for start, parts in ((one, module.split(".")) for one in starts for module in modules):
            for depth in range(1, len(parts) + 1):
                module_path = start.joinpath(*parts[:depth])
                yield from (module_path.with_suffix(".py"), module_path / "__init__.py")


def _in_javascript(path: Path) -> Iterator[Path]:
    for name in _RELATIVE_IMPORT.findall(path.read_text(errors="replace")):
        yield path.parent / name
        # TypeScript imports `x.ts` as `x.js`, or as `x`.
        stems = (re.sub(r"\.[cm]?js$", "", name), f"{name}/index")
        yield from (path.parent / f"{stem}{suffix}" for stem in stems for suffix in _JAVASCRIPT)
