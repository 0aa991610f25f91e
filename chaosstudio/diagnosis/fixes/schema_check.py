from typing import Any

import jsonschema


def with_schema_check(call: Any, checked: str, schema: dict[str, Any]) -> Any:
    async def guarded(tool: str, arguments: dict[str, Any]) -> Any:
        data = await call(tool, arguments)
        if tool == checked:
            jsonschema.validate(data, schema)
        return data

    return guarded
