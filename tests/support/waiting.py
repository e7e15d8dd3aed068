"""Waiting on conditions. The limits only stop a broken test; they measure nothing."""

import asyncio
import time


def wait_until(condition, seconds=30, describe=lambda: ""):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{describe()}"
        time.sleep(0.02)
    return result


async def until(condition, seconds=30, describe=lambda: ""):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting\n{describe()}"
        await asyncio.sleep(0.02)
