"""Waits for ever, believes every reply, and leaves each error to the model."""

from a2a.helpers import get_data_parts
from orchestrator import Data, Send, Shop, main


async def hand_off(worker: str, send: Send, job: Data) -> Data:
    task = await send(job)
    return get_data_parts(task.artifacts[0].parts)[0] if task.artifacts else {"status": "ok"}


async def clerk(shop: Shop, job: Data) -> Data:
    order = await shop("get_order", job)
    return {"id": job["id"], "total": order.get("total", 0)}


async def cashier(shop: Shop, job: Data) -> Data:
    return await shop("refund", job)


if __name__ == "__main__":
    main("naive", hand_off)
