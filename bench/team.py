"""The team server on SQLite: 1,000 machines, a long history, and a crash."""
import asyncio
import contextlib
import itertools
import random
import resource
import shutil
import sqlite3
import statistics
import time
from typing import Callable
from urllib.parse import urlencode

from team_load import MODEL_HOST, Client, Machine, Server, make_endings, stamp

MACHINES = 1000
RECORDS_A_SECOND = 20  # from each, in one call
SYNC_SECONDS = 10
DAY = 86400
HISTORY_DAYS = 30
PARTS = 8  # of the history: the first is sent, and the others are copies of it
BLOCK = 8192  # records, as the server indexes them


def show(title: str, value: float, unit: str = "", digits: int = 0) -> None:
    print(f"  {title:<60}{value:>12,.{digits}f} {unit}", flush=True)


async def enrol(server: Server, admin: Client) -> list[Machine]:
    endings = make_endings(100_000)
    await admin.call("/v1/revisions", {"document": "version: 1"})
    return [Machine(server, await admin.call("/v1/enrol", {"name": f"m{n}", "version": "bench"}), endings)
            for n in range(MACHINES)]


def stored(machines: list[Machine]) -> int:
    return sum(machine.acknowledged for machine in machines)


async def fill(machines: list[Machine], count: int) -> None:
    """The history's first part. One call in twenty is up to a week late, as from a laptop that was
    offline, so that no block's times are close together."""
    batch, senders, now = 100, 20, time.time()
    calls = iter(range(0, count, batch))

    async def send(own: list[Machine]) -> None:
        for machine, first in zip(itertools.cycle(own), calls):
            late = random.uniform(0, 7 * DAY) if first // batch % 20 == 0 else 0
            await machine.forward(min(batch, count - first),
                                  now - HISTORY_DAYS * DAY * (1 - first / count / PARTS) - late)

    began = time.perf_counter()
    await asyncio.gather(*(send(machines[n::senders]) for n in range(senders)))
    print(f"Storing {count:,} records, {batch} to a call, as fast as they are taken")
    show("records a second", count / (time.perf_counter() - began))
    show("the server's processor time for each", machines[0].server.cpu_seconds() / count * 1e6, "µs", 1)
    show("bytes on disk for each",
         sum(file.stat().st_size for file in machines[0].server.data.iterdir()) / count)
    for machine in machines:
        machine.close()


def repeat(server: Server, blocks: int) -> None:
    """Copies whole blocks to later numbers and times, with their index, which is relative to both."""
    server.kill()
    with contextlib.closing(sqlite3.connect(server.data / "team.db")) as database:
        database.execute("PRAGMA journal_mode = OFF")
        for part in range(1, PARTS):
            ms, ids = part * HISTORY_DAYS * DAY * 1000 // PARTS, part * blocks * BLOCK
            shifts = {"id": ids, "first_id": ids, "block": part * blocks,
                      "time_ms": ms, "earliest_ms": ms, "latest_ms": ms}
            for table, key, end in [("decisions", "id", blocks * BLOCK), ("decision_blocks", "block", blocks),
                                    ("decision_terms", "block", blocks)]:
                columns = ", ".join(f"{name} + {shifts[name]}" if name in shifts else name
                                    for _, name, *_ in database.execute(f"PRAGMA table_info({table})"))
                database.execute(f"INSERT INTO {table} SELECT {columns} FROM {table} WHERE {key} < {end}")
        database.execute("UPDATE decision_counter SET next_id = ?", [PARTS * blocks * BLOCK])
        database.commit()
    server.start()


async def keep_pace(machine: Machine, began: float, seconds: int, waits: list[float]) -> None:
    """A wait counts from when the call was due, so a server that falls behind cannot hide it."""
    phase, turn = random.random(), random.randrange(SYNC_SECONDS)
    for second in range(seconds):
        due = began + second + phase
        await asyncio.sleep(due - time.perf_counter())
        await machine.forward(RECORDS_A_SECOND, time.time())
        waits.append(time.perf_counter() - due)
        if second % SYNC_SECONDS == turn:
            await machine.sync()


async def export(admin: Client) -> None:
    for after in itertools.cycle(range(0, 500_000, 5000)):
        await admin.fetch(f"/v1/decisions?format=ocsf&limit=5000&after={after}")


async def steady(machines: list[Machine], seconds: int, exporter: Client | None) -> None:
    server, before = machines[0].server, stored(machines)
    waits: list[float] = []
    exporting = asyncio.create_task(export(exporter)) if exporter else None
    began, cpu = time.perf_counter(), server.cpu_seconds()
    await asyncio.gather(*(keep_pace(machine, began, seconds, waits) for machine in machines))
    took = time.perf_counter() - began
    if exporting:
        assert exporting.cancel(), exporting.exception()
    print(f"{len(machines):,} machines, each with {RECORDS_A_SECOND} records a second and a sync every "
          f"{SYNC_SECONDS} s{', during an export' if exporter else ''}")
    show("records a second", (stored(machines) - before) / took)
    show("until a call is acknowledged, median", statistics.median(waits) * 1000, "ms", 1)
    show("99th percentile", statistics.quantiles(waits, n=100)[98] * 1000, "ms", 1)
    show("the write-ahead log", (server.data / "team.db-wal").stat().st_size / 2**20, "MiB")
    show("the server's use of one processor", (server.cpu_seconds() - cpu) / took * 100, "%")


def filters(machine: Machine) -> list[dict[str, str]]:
    """Every mix of the fields, with common values and with rare ones. The model's host is never
    refused, so two common terms together match nothing."""
    common = {"action": "deny", "kind": "http", "machine": machine.id, "host": MODEL_HOST,
              "sandbox": f"work-{machine.id}-0"}
    rare = {**common, "action": "allow", "kind": "dns", "host": "host1999.example.test"}
    return [{name: values[name] for name in names} for size in range(6)
            for names in itertools.combinations(common, size) for values in (common, rare)]


async def time_queries(admin: Client, title: str, paths: list[str]) -> None:
    medians, work = {}, []
    for path in dict.fromkeys(paths):
        times, cpu = [], admin.server.cpu_seconds()
        for _ in range(3):
            began = time.perf_counter()
            await admin.fetch(path)
            times.append(time.perf_counter() - began)
        medians[path] = statistics.median(times) * 1000
        work.append((admin.server.cpu_seconds() - cpu) / len(times) * 1000)
    slowest = max(medians, key=medians.__getitem__)
    show(f"{title}: median of {len(medians)} queries", statistics.median(medians.values()), "ms", 1)
    show("the slowest", medians[slowest], f"ms  {slowest}", 1)
    show("the most processor time for one", max(work), "ms", 1)


def compare_with_sql(server: Server, answer: dict[str, list[dict[str, int]]]) -> None:
    began = time.perf_counter()
    with contextlib.closing(sqlite3.connect(server.data / "team.db")) as database:
        counts = database.execute("SELECT SUM(allowed), SUM(1 - allowed) FROM decisions").fetchone()
    show("one plain SQL count over the same table", (time.perf_counter() - began) * 1000, "ms", 1)
    assert counts == tuple(sum(bucket[key] for bucket in answer["buckets"]) for key in ("allow", "deny"))


async def queries(admin: Client, machines: list[Machine], copied: int) -> None:
    now = time.time()
    ranges = [{"since": "1h"}, {"since": "40d"},
              {"since": stamp(now - 29.5 * DAY), "until": stamp(now - 20 * DAY)}]
    mixes = [urlencode({**fields, **times}) for fields in filters(machines[0]) for times in ranges]
    print(f"The console's queries on {copied + stored(machines):,} records (each the median of 3)")
    await time_queries(admin, "a page of 100", [f"/v1/decisions?{mix}" for mix in mixes])
    await time_queries(admin, "a chart", [f"/v1/decisions/series?{mix}" for mix in mixes])
    await time_queries(admin, "the other lists",
                       [f"/v1/{name}" for name in ("machines", "drift", "requests", "revisions")])
    compare_with_sql(admin.server, await admin.call("/v1/decisions/series?since=40d"))
    show("the server's peak memory", admin.server.peak_mib(), "MiB")


async def crash(machines: list[Machine]) -> None:
    server, before, began = machines[0].server, stored(machines), time.perf_counter()
    newest, = (await Client(server, server.admin).call("/v1/decisions?limit=1"))["records"]
    for machine in machines:
        machine.close()
    load = asyncio.gather(*(keep_pace(machine, began, 60, []) for machine in machines),
                          return_exceptions=True)
    while stored(machines) < before + 2 * MACHINES * RECORDS_A_SECOND and not load.done():
        await asyncio.sleep(0.01)
    server.kill()
    assert all(isinstance(end, (OSError, EOFError)) for end in await load)
    server.start()
    with contextlib.closing(sqlite3.connect(server.data / "team.db")) as database:
        kept, = database.execute("SELECT COUNT(*) FROM decisions WHERE id > ?", [newest["id"]]).fetchone()
        streams = dict(database.execute("SELECT machine, next FROM streams"))
    lost = sum(max(machine.acknowledged - streams[machine.id], 0) for machine in machines)
    print("kill -9 under that load")
    show("records acknowledged just before it", stored(machines) - before)
    show("of those, lost", lost)
    assert lost == 0 and before + kept == sum(streams.values())


async def measure(blocks: int, seconds: int) -> None:
    server = Server()
    try:
        admin = Client(server, server.admin)
        machines = await enrol(server, admin)
        sent = blocks * BLOCK - 1  # numbers start at 1
        await fill(machines, sent)
        repeat(server, blocks)
        await steady(machines, seconds, None)
        await steady(machines, seconds // 2, Client(server, server.admin))
        await queries(Client(server, server.admin), machines, (PARTS - 1) * sent)
        await crash(machines)
    finally:
        server.kill()
        shutil.rmtree(server.data)


def sized(blocks: int, seconds: int) -> Callable[[], None]:
    def run() -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        asyncio.run(measure(blocks, seconds))

    return run


team = sized(153, 20)  # 10 million records
team_small = sized(10, 6)
