"""Every name that a user's program can rely on, one for each line of `surface.txt`."""

import inspect

import typer

from chaosstudio.cli.main import app
from chaosstudio.config import Variables
from chaosstudio.domain.limits import Limits
from chaosstudio.engine.file.schema import json_schema
from chaosstudio.toolkit import actions, probes


def surface(openapi):
    file = json_schema()
    return {
        *_routes(openapi["paths"]),
        *_fields("field", openapi["components"]["schemas"]),
        *_fields("yaml", {"file": file, **file["$defs"]}),
        *_flags("chaosstudio", typer.main.get_command(app)),
        *(f"setting {name}" for model in (Variables, Limits) for name in model.model_fields),
        *_activities(),
    }


def _routes(paths):
    for path, methods in paths.items():
        for method, operation in methods.items():
            yield f"route {method} {path}"
            yield from (
                f"route {method} {path} {p['name']}" for p in operation.get("parameters", ())
            )


def _fields(kind, schemas):
    for name, schema in schemas.items():
        yield from (f"{kind} {name}.{key}" for key in schema.get("properties", ()))
        yield from (f"{kind} {name}={value}" for value in schema.get("enum", ()))


def _flags(name, command):
    yield f"command {name}"
    options = (option for one in command.params for option in (*one.opts, *one.secondary_opts))
    yield from (f"command {name} {option}" for option in options if option.startswith("-"))
    for word, inner in getattr(command, "commands", {}).items():
        yield from _flags(f"{name} {word}", inner)


def _activities():
    for module in (actions, probes):
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__ and not name.startswith("_"):
                parameters = inspect.signature(function).parameters
                yield from (f"toolkit {name} {parameter}" for parameter in parameters)
