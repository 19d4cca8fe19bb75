"""What splitting gains and costs. The gain is measured on emulated members that have cores of their own, and
the cost on the real GPU, which two daemons share."""
from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.harness import Bench, BenchError, Remote, Row, compared, numbers

IONS = 8000
STEPS = 8
FAST_CORES = 4  # All that an emulated device can use.
FAST_PERCENT = 84
THROTTLE_SECONDS = 0.01
LEAST_GAINS = {2: 1.8, 4: 3.3}


def separate_cores() -> list[int]:
    """One thread of each core comes before any core's second."""
    def rank(cpu: int) -> int:
        try:
            siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
        except OSError:
            return 0
        return int(cpu != int(re.split("[,-]", siblings)[0]))

    return sorted(os.sched_getaffinity(0), key=lambda cpu: (rank(cpu), cpu))


@contextlib.contextmanager
def throttled(member: Remote, duty: float) -> Iterator[None]:
    """Lets the member's next server run for only that part of the time."""
    member.settle()
    servers = member.servers()
    done = threading.Event()

    def send(number: int) -> None:
        for pid in servers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def throttle() -> None:
        while duty < 1 and not done.wait(duty * THROTTLE_SECONDS):
            send(signal.SIGSTOP)
            time.sleep((1 - duty) * THROTTLE_SECONDS)
            send(signal.SIGCONT)

    thread = threading.Thread(target=throttle)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class Dynamics:
    """Runs the molecular dynamics, with the client on a core that no member has."""

    def __init__(self, bench: Bench, core: int) -> None:
        self.command = ["taskset", "-c", str(core), str(bench.build / "bin/dscuda-md"), str(IONS)]
        self.verdicts: dict[int, set[str]] = {}
        self.last_shares: dict[str, int] = {}

    def step_ms(self, members: list[Remote], steps: int = STEPS) -> float:
        first = members[0]
        text = first.run([*self.command, str(steps)], DSCUDA_REPORT=str(first.report),
                         DSCUDA_SERVER="+".join(member.name for member in members))
        verdicts = self.verdicts.setdefault(steps, set())
        verdicts.update(re.findall(r"PASS .*", text))
        if len(verdicts) != 1:
            raise BenchError(f"the molecular dynamics ended in different states: {sorted(verdicts)}")
        self.last_shares = {share["server"]: share["blocks"]
                            for kernel in json.loads(first.report.read_text()).get("split_kernels", [])
                            if "compute_forces" in kernel["name"] for share in kernel.get("last_shares", [])}
        return numbers("# ms per step", text)[0]

    def rate(self, members: list[Remote], steps: int = STEPS) -> float:
        return 1000 / self.step_ms(members, steps)

    def rate_apart(self, members: list[Remote]) -> float:
        """The steps a second of a separate job on each member, added up. It is what the host's cores give
        when all are busy, and so the most that splitting could."""
        with ThreadPoolExecutor(len(members)) as pool:
            return sum(pool.map(lambda member: self.rate([member], STEPS // 2), members))


def too_few_cores(name: str, needed: int, cores: list[int]) -> Row:
    return Row(name, "", None, None, f"not measured: it needs {needed} cores, and there are {len(cores)}")


def measure_scaling(bench: Bench, cores: list[int]) -> list[Row]:
    unequal = f"emulated: members at {FAST_PERCENT}:{100 - FAST_PERCENT}"
    rows = []
    with contextlib.ExitStack() as started:
        def member(own: list[int]) -> Remote:
            remote = Remote(bench, cores=own)
            started.callback(remote.stop)
            return remote

        dynamics = Dynamics(bench, cores[0])
        possible = [count for count in LEAST_GAINS if count < len(cores)]
        equal = [member([core]) for core in cores[1:1 + max(possible, default=0)]]
        alone: list[float] = []
        pairs: dict[int, list[tuple[float, float]]] = {count: [] for count in possible}
        for _ in range(bench.repeats if possible else 0):
            alone.append(dynamics.rate(equal[:1]))
            for count, taken in pairs.items():
                taken.append((dynamics.rate(equal[:count]), dynamics.rate_apart(equal[:count])))
        for count, gain in LEAST_GAINS.items():
            name = f"emulated: {count} equal members, against"
            if count in possible:
                together, apart = (statistics.median(rates) for rates in zip(*pairs[count]))
                rows += [compared(f"{name} one", "steps a s", statistics.median(alone), together, least=gain),
                         compared(f"{name} separate jobs", "steps a s", apart, together)]
            else:
                rows.append(too_few_cores(f"{name} one", count + 1, cores))
        if len(cores) < FAST_CORES + 2:
            return [*rows, too_few_cores(unequal, FAST_CORES + 2, cores)]

        slow, fast = equal[0], member(cores[2:2 + FAST_CORES])
        fast_ms = dynamics.step_ms([fast])
        duty = 1000 / statistics.median(alone) / (fast_ms * FAST_PERCENT / (100 - FAST_PERCENT))
        with throttled(slow, duty):
            slow_ms = dynamics.step_ms([slow], STEPS // 2)
        with throttled(slow, duty):
            both_ms = dynamics.step_ms([slow, fast])
    speed = 100 * slow_ms / (slow_ms + fast_ms)
    shares = dynamics.last_shares or {fast.name: 1}
    share = 100 * shares.get(fast.name, 0) / sum(shares.values())
    return [*rows,
            Row(f"{unequal}, the faster's speed and share", "%", speed, share, "within 3",
                abs(share - speed) <= 3),
            Row(f"{unequal}, against the faster", "steps a s", 1000 / fast_ms, 1000 / both_ms, "> 1x",
                both_ms < fast_ms)]


def measure_costs(bench: Bench) -> list[Row]:
    first, second = bench.remote(), Remote(bench)
    alone, both = first.name, f"{first.name}+{second.name}"

    def run(command: list[str], servers: str, **variables: str) -> tuple[str, float]:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Remote.settle, (first, second)))
        start = time.monotonic()
        text = first.run(command, DSCUDA_SERVER=servers, DSCUDA_REPORT=str(first.report), **variables)
        return text, 1000 * (time.monotonic() - start)

    def times(case: str, servers: str, **variables: str) -> dict[str, float]:
        text, _ = run([bench.program("bench_split_job"), case], servers, **variables)
        return {name: float(value) for name, value in re.findall(r"^(.+): ([0-9.]+) us$", text, re.MULTILINE)}

    def slowdowns(case: str, repeats: int) -> Iterator[Row]:
        pairs = [(times(case, alone), times(case, both)) for _ in range(repeats)]
        for name in pairs[0][0]:
            one, two = (statistics.median(each[name] for each in runs) for runs in zip(*pairs))
            yield compared(f"GPU: one member and two, {name}", "us", one, two, most=1.05)

    whole, merged = times("merging", alone), times("merging", both, DSCUDA_SPLIT="always")
    report = first.last_report()
    if report["split_launches"] != report["launches"]:
        bench.failures.append(f"only {report['split_launches']} of {report['launches']} launches were split: "
                              f"{json.dumps(report['split_kernels'])}")
    rows = [compared(f"GPU: whole and as a step, {name}", "us", whole[name], merged[name]) for name in whole]
    rows += [*slowdowns("unsuited", bench.repeats), *slowdowns("tempting", 1)]
    report = first.last_report()
    rows.append(Row("GPU: long launches, and those split", "", report["launches"], report["split_launches"]))
    tiny = [str(bench.build / "bin/dscuda-vector-add"), "1"]
    one_ms, two_ms = (run(tiny, servers)[1] for servers in (alone, both))
    rows.append(compared("GPU: one member and two, a tiny program", "ms", one_ms, two_ms))
    second.stop()
    return rows


def measure(bench: Bench) -> list[Row]:
    rows = measure_scaling(bench, separate_cores())
    if bench.gpu:
        return rows + measure_costs(bench)
    return [*rows, Row("GPU: the costs of splitting", "", None, None, "not measured: no GPU")]
