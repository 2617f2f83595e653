"""The gateway, inspecting and logging, beside nginx and sandbox-runtime doing the same."""
import re
import statistics
import sys
from dataclasses import dataclass, field
from typing import Callable

from gateway_routes import DIRECT, EVENTS, HOST, NGINX, OURS, SIZES, SRT, Failure, Route, Site
from results import PER_CORE, record

ROUNDS = 5
SECONDS = 1


@dataclass
class Sample:
    units: float
    seconds: float
    latencies: list[float] = field(default_factory=list)
    processor_seconds: float = 0


Work = Callable[[Route], Sample]
Samples = dict[str, list[Sample]]


def load(mode: str, path: str, count: int, seconds: float = SECONDS, scale: float = 1) -> Work:
    def work(route: Route) -> Sample:
        latencies, totals = route.run("./load", mode, HOST, route.port, path, SIZES.get(path, 0),
                                      count, seconds)
        answers, taken = map(float, totals.split())
        return Sample(answers * scale, taken, [float(word) for word in latencies.split()])
    return work


def h2load(route: Route, requests: int = 30_000) -> Sample:
    said = " ".join(route.run("h2load", "--npn-list=h2", "--tls13-ciphers=TLS_AES_128_GCM_SHA256",
                              "-c4", "-m16", f"-n{requests}", f"https://{HOST}:{route.port}/small"))
    for wanted in ("Application protocol: h2", f"status codes: {requests} 2xx",
                   f"({requests * SIZES['/small']}) data"):
        if wanted not in said:
            raise Failure(f"{route.name}: h2load did not say '{wanted}'")
    return Sample(requests, requests / float(re.findall(r"([\d.]+) req/s", said)[0]))


def take_turns(work: Work, names: tuple[str, ...] = (DIRECT, NGINX, OURS, SRT)) -> Samples:
    """The order turns each round, and the first round only warms up."""
    samples: Samples = {name: [] for name in names}
    with Site() as site:
        routes = {name: site.enter_context(site.route(name)) for name in names}
        for turn in range(ROUNDS + 1):
            for name in names[turn % len(names):] + names[:turn % len(names)]:
                before = routes[name].processor_seconds()
                sample = work(routes[name])
                sample.processor_seconds = routes[name].processor_seconds() - before
                samples[name] += [sample] if turn > 0 else []
    return samples


def median(samples: Samples, figure: Callable[[Sample], float]) -> dict[str, float]:
    return {name: statistics.median(map(figure, taken)) for name, taken in samples.items()}


def show(title: str, columns: dict[str, dict[str, float]]) -> None:
    """A column named with a leading `x` is shown as its ratio to nginx."""
    print(title)
    print(f"  {'':<18}" + "".join(f"{heading:>14}" for heading in columns))
    for name in next(iter(columns.values())):
        cells = ["" if name not in values else
                 f"{values[name] / values[NGINX]:.2f}x" if heading.startswith("x") else
                 f"{values[name]:,.{0 if values[name] >= 1000 else 1 if values[name] >= 10 else 3}f}"
                 for heading, values in columns.items()]
        print(f"  {name:<18}" + "".join(f"{cell:>14}" for cell in cells), flush=True)


def proxies(samples: Samples) -> Samples:
    return {name: taken for name, taken in samples.items() if name != DIRECT}


def cost(samples: Samples) -> dict[str, float]:
    return median(proxies(samples), lambda sample: sample.processor_seconds / sample.units * 1e6)


def show_rate(key: str, title: str, unit: str, samples: Samples) -> None:
    """A proxy that is far from 100% busy was not the bottleneck: read its work per core then."""
    rate = median(samples, lambda sample: sample.units / sample.seconds)
    show(f"{title} (median of {ROUNDS})", {
        f"{unit}/s": rate, "x nginx": rate, f"CPU us/{unit}": cost(samples),
        "x per core": {name: 1 / spent for name, spent in cost(samples).items()},
        "% busy": median(proxies(samples), lambda s: 100 * s.processor_seconds / s.seconds)})
    record(key, {**rate, PER_CORE: cost(samples)[NGINX] / cost(samples)[OURS]})


def show_latency(title: str, samples: Samples) -> None:
    pooled = {name: sorted(1000 * latency for sample in taken for latency in sample.latencies)
              for name, taken in samples.items()}
    middle = {name: statistics.median(times) for name, times in pooled.items()}
    show(f"{title} (all of {ROUNDS} rounds)", {
        "median ms": middle, "x nginx": middle,
        "added ms": {name: middle[name] - middle[DIRECT] for name in proxies(samples)},
        "p99 ms": {name: times[len(times) * 99 // 100] for name, times in pooled.items()},
        "worst ms": {name: times[-1] for name, times in pooled.items()},
        "CPU us each": cost(samples)})


def bulk() -> None:
    show_rate("gateway-bulk", "Downloads of 32 MiB on one connection", "MiB",
              take_turns(load("repeat", "/large/32m", 1, scale=32)))


def requests() -> None:
    show_rate("gateway-requests", "HTTP/1.1 requests for 1 KiB, on 16 kept connections", "req",
              take_turns(load("repeat", "/small", 16)))


def http2() -> None:
    """sandbox-runtime is left out: h2load cannot use its proxy."""
    show_rate("gateway-http2", "HTTP/2 requests for 1 KiB, 16 streams on each of 4 connections",
              "req", take_turns(h2load, (DIRECT, NGINX, OURS)))


def connections() -> None:
    show_rate("gateway-connections",
              "New connections with a full handshake and one request, 8 at a time", "conn",
              take_turns(load("reconnect", "/small", 8)))


def latency() -> None:
    show_latency("From connecting to the end of the first answer, one at a time",
                 take_turns(load("reconnect", "/small", 1)))


def events() -> None:
    show_latency("From the sending of a streamed event to its arrival",
                 take_turns(load("events", "/events", EVENTS)))


def show_memory(title: str, work: Work) -> None:
    idle, peak = {}, {}
    with Site() as site:
        for name in (NGINX, OURS):
            with site.route(name) as route:
                load("hold", "/small", 1)(route)
                idle[name] = route.peak_mib()
                work(route)
                peak[name] = route.peak_mib()
    show(f"Memory of all the proxy's processes, {title}",
         {"idle MiB": idle, "peak MiB": peak, "x nginx": peak})


CASES: dict[str, Callable[[], None]] = {
    "gateway-bulk": bulk,
    "gateway-requests": requests,
    "gateway-http2": http2,
    "gateway-connections": connections,
    "gateway-latency": latency,
    "gateway-events": events,
    "gateway-open": lambda: show_memory("with 10,000 open connections",
                                        load("hold", "/small", 10_000)),
    "gateway-download": lambda: show_memory("during a download of 10 GiB",
                                            load("repeat", "/large/10g", 1, 0)),
    "gateway-stalled": lambda: show_memory("with 100 downloads of 10 GiB that are never read",
                                           load("stall", "/large/10g", 100, 3)),
}


def gateway() -> None:
    failures = []
    for name, case in CASES.items():
        try:
            case()
        except Failure as failure:
            failures.append(f"{name} failed: {failure}")
    if failures:
        sys.exit("\n".join(failures))
