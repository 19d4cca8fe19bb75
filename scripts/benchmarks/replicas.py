"""What replicas cost. Two daemons share the one GPU, so that every server starts warm."""
from __future__ import annotations

import re
import statistics
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import Bench, BenchError, Remote, Row, compared, numbers

IONS = 32768
STEPS = 1500  # Long enough for a few checkpoints, at one a second.
LAUNCHES = 1_000_000
READ_BACK_MIB = 256
FLAT_MIB = 8


def measure_speed(bench: Bench, first: Remote, second: Remote) -> list[Row]:
    command = [str(bench.build / "bin/dscuda-md"), str(IONS), str(STEPS)]
    both = f"{first.name},{second.name}"
    verdicts = set()

    def step_ms(servers: str, **variables: str) -> float:
        text = first.run(command, DSCUDA_SERVER=servers, **variables)
        verdicts.update(re.findall(r"PASS .*", text))
        return numbers("# ms per step", text)[0]

    def independent() -> float:
        with ThreadPoolExecutor() as pool:
            return max(pool.map(step_ms, (first.name, second.name)))

    def detecting() -> float:
        return step_ms(both, DSCUDA_AUTOVERB="0")

    def correcting() -> float:
        taken = step_ms(both, DSCUDA_CP_PERIOD="1", DSCUDA_REPORT=str(first.report))
        checkpoints.append(first.last_report()["checkpoints"])
        return taken

    checkpoints: list[int] = []
    samples: list[list[float]] = [[], [], []]
    for _ in range(bench.repeats):
        for arrangement, taken in zip((independent, detecting, correcting), samples):
            taken.append(arrangement())
            first.settle()
            second.settle()
    if len(verdicts) != 1:
        raise BenchError(f"the molecular dynamics ended in different states: {sorted(verdicts)}")
    apart, detected, corrected = (statistics.median(taken) for taken in samples)
    return [compared("32,768 ions, against only detecting", "ms a step", detected, corrected, most=1.03),
            compared("32,768 ions, against two separate jobs", "ms a step", apart, corrected, most=1.05),
            Row("checkpoints in each run", "", None, min(checkpoints), ">= 1", min(checkpoints) >= 1)]


def measure(bench: Bench) -> list[Row]:
    first, second = bench.remote(), Remote(bench)
    both = f"{first.name},{second.name}"
    job = bench.program("bench_replicated_job")

    def received_mib(servers: str) -> float:
        report = first.report_of([job, "0", str(READ_BACK_MIB)], DSCUDA_SERVER=servers)
        return report["bytes_received"] / (1 << 20)

    rows = measure_speed(bench, first, second) if bench.gpu else []
    rows.append(compared(f"received for {READ_BACK_MIB} MiB, against one GPU", "MiB",
                         received_mib(first.name), received_mib(both), most=1.02))
    early, late = numbers("peak # MiB\npeak # MiB", first.run([job, str(LAUNCHES)], DSCUDA_SERVER=both))
    rows.append(Row(f"client's peak, {LAUNCHES:,} launches to a tenth", "MiB", early, late,
                    f"<= {FLAT_MIB} more", late - early <= FLAT_MIB))
    second.stop()
    return rows
