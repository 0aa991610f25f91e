"""Retries too, but counts only a completed task as done, and checks the data at every hop."""

from a2a.helpers import get_data_parts
from a2a.types import TaskState
from orchestrator import Data, Send, Shop, main
from pydantic import BaseModel, PositiveFloat
from retrying import keyed, retried


class Order(BaseModel):
    id: str
    total: PositiveFloat


class Refund(BaseModel):
    order: str
    amount: PositiveFloat


RESULTS: dict[str, type[BaseModel]] = {"clerk": Order, "cashier": Refund}


async def hand_off(worker: str, send: Send, job: Data) -> Data:
    async def attempt() -> Data:
        task = await send(keyed(worker, job))
        if task.status.state != TaskState.TASK_STATE_COMPLETED:
            raise RuntimeError(f"The {worker} did not complete its task.")
        [result] = get_data_parts(task.artifacts[0].parts)
        return RESULTS[worker](**result).model_dump()

    return await retried(attempt)


async def clerk(shop: Shop, job: Data) -> Data:
    async def attempt() -> Data:
        return Order(**await shop("get_order", job)).model_dump()

    return await retried(attempt)


async def cashier(shop: Shop, job: Data) -> Data:
    return Refund(**await shop("refund", job)).model_dump()


if __name__ == "__main__":
    main("hardened", hand_off)
