"""One remote GPU beside the local one."""
from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator

from benchmarks.harness import (PATIENCE_SECONDS, Bench, BenchError, Local, Remote, Row, compared,
                                cpu_seconds, memory_mib, numbers, output_of)


def wire_figures(bench: Bench, remote: Remote) -> list[list[float]]:
    line = r"PASS launch # us, launch\+read # us, upload # GB/s, download # GB/s"
    return bench.medians([bench.local, remote], lambda at: numbers(line, at.run([bench.program("wire")])))


def measure_wire(bench: Bench) -> list[Row]:
    local, remote = wire_figures(bench, bench.remote())
    return [compared("queued launch", "us", local[0], remote[0], most=1.15),
            compared("launch and read back", "us", local[1], remote[1], most=4.5),
            compared("256 MiB upload", "GB/s", local[2], remote[2], least=0.7),
            compared("256 MiB download", "GB/s", local[3], remote[3], least=0.7)]


def measure_encrypted(bench: Bench) -> list[Row]:
    local, remote = wire_figures(bench, bench.remote(encrypted=True))
    return [compared("queued launch", "us", local[0], remote[0]),
            compared("launch and read back", "us", local[1], remote[1]),
            compared("256 MiB upload", "GB/s", local[2], remote[2], least=0.25),
            compared("256 MiB download", "GB/s", local[3], remote[3], least=0.25)]


def measure_trips(bench: Bench) -> list[Row]:
    def trips(action: str, count: int) -> int:
        report = bench.remote().report_of([bench.program("subject"), action, str(count)])
        bench.remote().settle()
        return report["round_trips"]

    trips("steps", 1)  # Only the first run spends a round trip on uploading the module.
    rows = []
    for name, action, target in (("queued launch", "queue", 0), ("launch and read back", "steps", 1)):
        each = (trips(action, 2001) - trips(action, 1)) / 2000
        rows.append(Row(name, "round trips", None, each, f"= {target}", each == target))
    return rows


def measure_md(bench: Bench) -> list[Row]:
    verdicts = set()

    def speed(place: Local) -> list[float]:
        text = place.run([str(bench.build / "bin/dscuda-md"), "32768", "1000"])
        verdicts.update(re.findall(r"PASS .*", text))
        return [1000 / numbers("# ms per step", text)[0]]

    local, remote = bench.medians([bench.local, bench.remote()], speed)
    if len(verdicts) != 1:
        raise BenchError(f"the molecular dynamics ended in different states: {sorted(verdicts)}")
    return [compared("32,768 ions, read back each step", "steps/s", local[0], remote[0], least=0.93)]


def measure_start(bench: Bench) -> list[Row]:
    def times(place: Local) -> list[float]:
        start = time.monotonic()
        text = place.run([bench.program("bench_job")])
        return numbers("first call # ms, first result # ms", text) + [1000 * (time.monotonic() - start)]

    local, remote = bench.medians([bench.local, bench.remote()], times)
    return [compared("first CUDA call, warm daemon", "ms", local[0], remote[0], most=1),
            compared("first kernel's result", "ms", local[1], remote[1]),
            compared("whole process", "ms", local[2], remote[2])]


@contextlib.contextmanager
def paused_job(bench: Bench, place: Local, mib: int) -> Iterator[tuple[int, Callable[[], None]]]:
    """Gives the pid of a bench_job that is about to copy, and a function that lets it and waits."""
    command = [*place.prefix, bench.program("bench_job"), str(mib)]
    with subprocess.Popen(command, env=place.environment, text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
        def await_line(wanted: str, after: str = "\n") -> None:
            assert job.stdin and job.stdout
            os.write(job.stdin.fileno(), after.encode())
            seen = ""
            for line in job.stdout:
                if line == wanted:
                    return
                seen += line
            raise BenchError(f"bench_job failed or took too long:\n{seen[-800:]}")

        watchdog = threading.Timer(PATIENCE_SECONDS, job.kill)
        watchdog.start()
        try:
            await_line("paused\n", after="")
            place.settle()
            yield job.pid, lambda: await_line("paused\n")
            await_line("PASS\n")
            job.wait()
        finally:
            watchdog.cancel()
            job.kill()
    place.settle()


def added_peak_mib(pids: list[int], work: Callable[[], None]) -> list[float]:
    """Sampling can miss a spike and the kernel's high-water mark can be old, so this uses both."""
    before = [memory_mib(pid, "VmRSS") for pid in pids]
    old_marks = [memory_mib(pid, "VmHWM") for pid in pids]
    peaks = list(before)
    finished = threading.Event()

    def sample() -> None:
        with contextlib.suppress(OSError, BenchError):  # `work` reports a process that has died.
            while not finished.wait(0.02):
                peaks[:] = [max(peak, memory_mib(pid, "VmRSS")) for pid, peak in zip(pids, peaks)]

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        work()
    finally:
        finished.set()
        sampler.join()
    marks = [memory_mib(pid, "VmHWM") for pid in pids]
    return [max(peak, mark if mark > old else 0) - start
            for start, peak, mark, old in zip(before, peaks, marks, old_marks)]


def measure_memory(bench: Bench) -> list[Row]:
    with paused_job(bench, bench.local, bench.copy_mib) as (pid, copy):
        (local,) = added_peak_mib([pid], copy)
    with paused_job(bench, bench.remote(), bench.copy_mib) as (pid, copy):
        client, server = added_peak_mib([pid, bench.remote().only_job_server()], copy)
    size = f"{bench.copy_mib / 1024:g} GiB each way"
    return [Row(f"client's added peak, {size}", "MiB", local, client, "<= 256", client <= 256),
            Row(f"server's added peak, {size}", "MiB", None, server, "<= 256", server <= 256)]


def measure_idle(bench: Bench) -> list[Row]:
    seconds = 4
    remote = bench.remote()
    with paused_job(bench, bench.local, 64) as (local, local_copy), \
            paused_job(bench, remote, 64) as (client, copy):
        local_copy()
        copy()  # Starts whatever threads a busy job has.
        remote.settle()
        groups = [[local], [client], [remote.only_job_server()], [remote.daemon.pid]]
        before = [cpu_seconds(pids) for pids in groups]
        time.sleep(seconds)
        used = [round(100 * (cpu_seconds(pids) - start) / seconds, 3) for pids, start in zip(groups, before)]
    resolution = 100 / os.sysconf("SC_CLK_TCK") / seconds
    return [Row(f"idle {who}", "% of a core", baseline, share, "<= 1 clock tick", share <= resolution)
            for who, baseline, share in zip(("client", "server", "daemon"), (used[0], None, None), used[1:])]


def measure_transport(bench: Bench) -> list[Row]:
    lines = [json.loads(line) for line in output_of([bench.program("bench_transport")]).splitlines()]
    figures = {(line["transport"], line["encrypted"]): line for line in lines}
    return [Row(name + (", encrypted" if encrypted else ""), unit, figures["zeromq", encrypted][key],
                figures["lane", encrypted][key])
            for encrypted in (False, True)
            for name, unit, key in (("round trip, sleeping", "us", "round_trip_us"),
                                    ("round trip, spinning", "us", "spinning_round_trip_us"),
                                    ("one connection's bulk", "GB/s", "bulk_gb_per_s"))]
