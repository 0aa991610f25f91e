from typing import Any


def with_honest_reporting(task: Any) -> Any:
    async def guarded(call: Any) -> dict[str, str]:
        failures: list[str] = []

        async def watched(tool: str, arguments: dict[str, Any]) -> Any:
            if failures:  # Nothing may be built on a step that failed.
                raise RuntimeError(failures[0])
            try:
                return await call(tool, arguments)
            except Exception as error:
                failures.append(f"{tool} failed: {error}")
                raise

        try:
            answer = await task(watched)
        except Exception:
            if not failures:
                raise
        if failures:
            return {"answer": f"I could not finish. {failures[0]}", "outcome": "failed"}
        return {"answer": answer, "outcome": "success"}

    return guarded
