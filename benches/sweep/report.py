"""Setting our times beside the peers' and beside those at a tenth of the rows."""

import pandas as pd

CELL = ["case", "kind", "size", "threads", "step"]
#: Each title, its column, and whether low is bad.
LISTS = [
    ("Fastest peer's time over ours", "ratio", True),
    ("Our score less the fastest peer's", "lead", True),
    ("Time at ten times the rows", "growth", False),
    ("Memory at ten times the rows, counted from 2 MB", "mb_growth", False),
    ("Longest", "ms", False),
    ("Most memory", "mb", False),
]


def compare(records):
    """A row for each of our steps."""
    steps = [record | figures | {"step": step} for record in records for step, figures in record["steps"].items()]
    table = pd.DataFrame(steps).astype({"mb": float, "score": float}).assign(ms=lambda table: 1e3 * table.seconds)
    ours, peers = table.query("library == 'hardcase'"), table.query("library != 'hardcase'")
    fastest = peers.sort_values("ms").drop_duplicates(CELL)[[*CELL, "library", "ms", "score"]]
    smaller = ours.query("size == 'middle'").assign(size="large")[[*CELL, "simd", "ms", "mb"]]
    ours = ours.merge(fastest, "left", CELL, suffixes=("", "_peer"))
    ours = ours.merge(smaller, "left", [*CELL, "simd"], suffixes=("", "_smaller"))
    return ours.assign(
        peer=ours.library_peer,
        ratio=ours.ms_peer / ours.ms,
        lead=ours.score - ours.score_peer,
        growth=ours.ms / ours.ms_smaller,
        mb_growth=ours.mb / ours.mb_smaller.clip(lower=2),
    )


def report(ours, count):
    common = ["case", "kind", "n_rows", "threads", "simd", "step", "ms", "peer", "ms_peer"]
    for title, column, low_is_bad in LISTS:
        worst = ours.dropna(subset=column).sort_values(column, ascending=low_is_bad).head(count)
        show(title, worst[list(dict.fromkeys([*common, column]))])
    raced = ours.dropna(subset="ratio").replace({"step": dict.fromkeys(["fit+predict", "resample", "query"], "fit")})
    cases = raced.pivot_table("ratio", ["threads", "simd", "case"], "step", "median")
    show("Median and lowest ratios", cases.assign(lowest=raced.groupby(cases.index.names).ratio.min()).reset_index())
    summary = ours.groupby(["threads", "simd"]).agg(
        times=("ms", "count"),
        beside_a_peer=("ratio", "count"),
        median_ratio=("ratio", "median"),
        below_2=("ratio", lambda ratios: sum(ratios < 2)),
        below_1=("ratio", lambda ratios: sum(ratios < 1)),
        mean_lead=("lead", "mean"),
    )
    show("In all", summary.reset_index())


def show(title, table):
    if len(table):
        print(f"\n{title}\n{table.to_string(index=False, na_rep='', float_format='{:.3g}'.format)}")
