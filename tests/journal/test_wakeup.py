"""A process that waits for work is woken by the one that stores it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from chaosstudio.journal.wakeup import Wakeup

FOREVER_S, SOON_S = 30, 10


def test_a_wakeup_ends_the_wait_of_another(tmp_path):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(Wakeup(tmp_path / "pipe").wait, FOREVER_S)
        Wakeup(tmp_path / "pipe").send()

        assert waiting.result(SOON_S) is None


def test_any_number_sent_while_nobody_waits_end_one_wait(tmp_path):
    sender, waiter = Wakeup(tmp_path / "pipe"), Wakeup(tmp_path / "pipe")
    for _ in range(70_000):  # More than a pipe holds.
        sender.send()

    async def wait_twice():
        await asyncio.wait_for(waiter.wait_in_loop(FOREVER_S), SOON_S)
        second = asyncio.create_task(waiter.wait_in_loop(FOREVER_S))
        await asyncio.sleep(0.1)
        assert not second.done()
        sender.send()
        await asyncio.wait_for(second, SOON_S)

    asyncio.run(wait_twice())


def test_with_no_pipe_a_wait_is_a_short_pause(tmp_path):
    (file := tmp_path / "file").touch()
    for path in (file, tmp_path / "missing" / "pipe"):
        Wakeup(path).send()
        asyncio.run(asyncio.wait_for(Wakeup(path).wait_in_loop(FOREVER_S), SOON_S))

    assert file.read_bytes() == b""
