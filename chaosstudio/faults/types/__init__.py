"""The faults, one to a module. A module added to this package registers itself."""

import importlib
import inspect
import operator
import pkgutil
from functools import reduce
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from chaosstudio.faults.base import Fault


def _find_faults() -> dict[str, type[Fault]]:
    modules = [
        importlib.import_module(f"{__name__}.{found.name}")
        for found in pkgutil.iter_modules(__path__)
    ]
    faults = {
        member.model_fields["type"].default: member
        for module in modules
        for _, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, Fault) and not inspect.isabstract(member)
    }
    return dict(sorted(faults.items(), key=lambda item: (item[1].weight, item[1].stage, item[0])))


FAULTS = _find_faults()

if TYPE_CHECKING:
    AnyFault = Fault
else:
    AnyFault = Annotated[reduce(operator.or_, FAULTS.values()), Field(discriminator="type")]
