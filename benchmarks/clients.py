"""The processes that hold the watchers or the engines. Both sides get the same number of them."""

import asyncio
import contextlib
import itertools
import multiprocessing
import resource
import time

PROCESSES = 2

_STARTED_AT_ONCE = 25


@contextlib.contextmanager
def clients(work, count, *arguments, spread=PROCESSES):
    """A function that sends each process a word, and another that gathers their answers."""
    context, pipes, processes = multiprocessing.get_context("spawn"), [], []
    try:
        for number in range(spread):
            ours, theirs = context.Pipe()
            share = range(number, count, spread)
            processes.append(context.Process(target=_main, args=[work, theirs, share, *arguments]))
            processes[-1].start()
            theirs.close()
            pipes.append(ours)

        def tell(word):
            for pipe in pipes:
                pipe.send(word)

        yield tell, lambda: [item for pipe in pipes for item in pipe.recv()]
    finally:
        for process in processes:
            process.kill()
            process.join()


def _main(work, *arguments):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    asyncio.run(work(*arguments))


async def watchers(pipe, share, side, address, summary, every):
    """For change 0, then each `every`th: answers with the time at which each watcher had it."""
    times = []

    async def watch(number):
        await asyncio.sleep(number / 1000)  # All at once would overflow the backlog of connections.
        async for change in side.watch(address, summary):
            if change % every == 0:
                times.append(time.monotonic())
                if len(times) == len(share):
                    pipe.send(times)
                    times.clear()

    await asyncio.gather(*map(watch, share))


async def engines(pipe, share, side, address):
    """Told a number of seconds, each reports for that long. Answers with how often."""

    async def report(send, sequences, end):
        count = 0
        while time.monotonic() < end:
            await send(next(sequences))
            count += 1
        return count

    senders = [(await side.writer(address, f"bench/{n}"), itertools.count(1)) for n in share]
    pipe.send([])
    while seconds := await asyncio.to_thread(pipe.recv):
        end = time.monotonic() + seconds
        pipe.send(await asyncio.gather(*(report(*sender, end) for sender in senders)))


async def hold_engines(pipe, share, writer):
    """Told a size, it starts its share of the engines up to that. Each has its own connection."""

    async def start(number):
        held.append(report := await writer(number))
        await report(1)

    held = []
    while size := await asyncio.to_thread(pipe.recv):
        new = [number for number in share[len(held) :] if number < size]
        for first in range(0, len(new), _STARTED_AT_ONCE):
            await asyncio.gather(*map(start, new[first : first + _STARTED_AT_ONCE]))
        pipe.send([])
