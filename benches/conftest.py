"""Times hardcase beside its peers, and closes with a table of ratios, quality and memory."""

import time
from collections import defaultdict

import pytest

import hardcase
from benches.harness import THREADS, with_peak_memory

#: Job name -> library -> (best seconds, peak megabytes, quality figures).
RESULTS = pytest.StashKey[dict]()


def pytest_configure(config):
    config.stash[RESULTS] = defaultdict(dict)


@pytest.fixture
def race(benchmark, request):
    """`race(job, accuracy=f)` times `job()`, records its peak memory and `f(its result)`, and returns the result.

    Any keyword names a quality figure. Cases that differ only in their `library` parameter are compared, so other
    parameters should be short strings or numbers. The job is repeated until --benchmark-max-time is spent, so a
    slow one runs once: warm up a peer that compiles itself beforehand.
    """
    params = dict(request.node.callspec.params) if hasattr(request.node, "callspec") else {}
    library = params.pop("library", "hardcase")
    names = [request.path.stem.removeprefix("test_"), request.node.originalname.removeprefix("test_")]
    benchmark.group = " ".join(map(str, [*names, *params.values()]))

    def run(job, **measures):
        if benchmark.disabled:
            return benchmark(job)
        deadline = time.perf_counter() + float(request.config.getoption("benchmark_max_time"))
        result, peak = with_peak_memory(lambda: benchmark.pedantic(job))
        while (start := time.perf_counter()) < deadline:
            job()
            benchmark.stats.update(time.perf_counter() - start)
        figures = {name: float(measure(result)) for name, measure in measures.items()}
        benchmark.extra_info.update(figures, library=library, threads=THREADS, peak_mb=peak)
        request.config.stash[RESULTS][benchmark.group][library] = benchmark.stats["min"], peak, figures
        return result

    return run


@pytest.hookimpl(wrapper=True)
def pytest_terminal_summary(terminalreporter, config):
    yield
    if not (results := config.stash[RESULTS]):
        return
    terminalreporter.section(f"hardcase beside its peers: {THREADS} threads, {hardcase.instruction_set()}")
    rows = [("job", "library", "seconds", "fastest peer / ours", "peak MB", "quality")]
    for job, contenders in results.items():
        fastest = min((seconds for library, (seconds, *_) in contenders.items() if library != "hardcase"), default=None)
        for position, (library, (seconds, peak, figures)) in enumerate(contenders.items()):
            ratio = f"{fastest / seconds:.1f}x" if fastest and library == "hardcase" else ""
            quality = ", ".join(f"{name} {value:.4f}" for name, value in figures.items())
            memory = "" if peak is None else f"{peak:.0f}"
            rows.append(("" if position else job, library, f"{seconds:.3g}", ratio, memory, quality))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<>>><", widths, strict=True))
        terminalreporter.line("  ".join(cells).rstrip())
