"""The HTTP service against Cornac's, under wrk on loopback. Neither caches responses."""

import http.client
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from cases import Case
from harness import Bench, Table, server

import kithrec as kr

CONNECTIONS = 8
ROUNDS = 3
# Each request names a random user. Every `write_every`th one is a write, with a random item.
SCRIPT = """
local users, items, count = {{{users}}}, {{{items}}}, 0
wrk.headers["Content-Type"] = "application/json"
request = function()
  local user, item = users[math.random(#users)], items[math.random(#items)]
  count = count + 1
  if {write_every} > 0 and count % {write_every} == 0 then return {write} end
  return wrk.format("GET", {read})
end
done = function(summary, latency)
  local failed = summary.errors.status + summary.errors.timeout + summary.errors.connect
  print("RESULT", summary.requests, summary.duration, latency:percentile(99), failed)
end
"""
OURS = {
    "read": '"/recommend?n=10&user=" .. user',
    "write": """wrk.format("POST", "/events", nil, '[{"user":' .. user .. ',"item":' .. item .. 'RATING}]')""",
}
CORNACS = {
    "read": '"/recommend?k=10&remove_seen=true&uid=" .. user',
    "write": 'wrk.format("POST", "/feedback?uid=" .. user .. "&iid=" .. item, nil, "")',
}


def our_server(kind: type[kr.Model], case: Case, folder: Path, workers: int = 1):
    if not (path := folder / f"{kind.name}.kith").exists():
        kind().fit(case.dataset()).save(path)
    fresh = shutil.copy(path, folder / f"{kind.name}-{workers}.kith")  # Without the last run's journal.
    return server(f"kithrec serve {fresh.name} --port PORT --workers {workers}", folder)


def cornacs_server(case: Case, folder: Path, **environment: str):
    """BPR at the rank of `als`, behind four gunicorn workers as Cornac's docs advise."""
    import cornac

    if not (folder / "BPR").exists():
        data = cornac.data.Dataset.from_uir(
            [(str(user), str(item), 1.0) for user, item in case.train["user", "item"].rows()]
        )
        cornac.models.BPR(k=64, max_iter=5).fit(data).save(str(folder), save_trainset=True)
    environment |= {"MODEL_PATH": str(folder / "BPR"), "MODEL_CLASS": "cornac.models.BPR"}
    return server("gunicorn -b 127.0.0.1:PORT -w 4 cornac.serving.app:app", folder, **environment)


def load(port: int, case: Case, routes: dict[str, str], write_every: int, seconds: int) -> tuple[int, float, float]:
    """The number of requests, how many a second, and the 99th percentile in milliseconds."""
    users = case.train["user"].unique().sort().sample(10_000, with_replacement=True, seed=0)
    ids = {"users": users, "items": case.train["item"].sample(10_000, seed=0)}
    fields = {name: ",".join(map(str, column)) for name, column in ids.items()} | routes
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        text = SCRIPT.format(**fields, write_every=write_every)
        print(text.replace("RATING", ',"rating":4' if "rating" in case.train else ""), file=script, flush=True)
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=10s", "-s", script.name]
        output = subprocess.run(
            [*command, f"http://127.0.0.1:{port}"], capture_output=True, text=True, check=True
        ).stdout
    requests, microseconds, slow, failed = map(float, output.partition("RESULT")[2].split())
    assert not failed, output
    return int(requests), requests / microseconds * 1e6, slow / 1000


SERVERS = {
    "Cornac, as its docs advise": (cornacs_server, CORNACS),
    # Its docs do not say so, but its workers' BLAS threads fight over the cores.
    "Cornac, `OMP_NUM_THREADS=1`": (partial(cornacs_server, OMP_NUM_THREADS="1"), CORNACS),
    "`als`": (partial(our_server, kr.ALS), OURS),
    "`als`, `--workers 2`": (partial(our_server, kr.ALS, workers=2), OURS),
    "`ensemble`": (partial(our_server, kr.Ensemble), OURS),
    "`ensemble`, `--workers 2`": (partial(our_server, kr.Ensemble, workers=2), OURS),
}


def table(bench: Bench) -> Table:
    """The servers take turns, because the machine's speed drifts. Each figure is of the median round."""
    header, rows, seconds = ["Server"], {name: [name] for name in SERVERS}, 1 if bench.quick else 3
    for case in bench.cases("lastfm-top", "epinions-top"):
        header += [f"`{case.name}`, reads", "One write in ten"]
        with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
            loads = []
            for start, routes in SERVERS.values():
                loads.append(partial(load, running.enter_context(start(case, Path(folder))), case, routes))
                loads[-1](0, seconds)  # It only lets every worker come up.
            for write_every in (0, 10):
                rounds = [[each(write_every, seconds)[1:] for each in loads] for _ in range(ROUNDS)]
                for row, turns in zip(rows.values(), zip(*rounds, strict=True), strict=True):
                    rate, slow = sorted(turns)[ROUNDS // 2]
                    row.append(f"{rate:,.0f}, {slow:.0f} ms")
    yield from (header, *rows.values())


def resident(bench: Bench) -> Table:
    case, reads, sizes = bench.case("lastfm-top"), 0, []
    with tempfile.TemporaryDirectory() as folder, our_server(kr.Ensemble, case, Path(folder)) as port:
        while reads < (1000 if bench.quick else 1_000_000):
            reads += load(port, case, OURS, 0, 1 if bench.quick else 30)[0]
            (connection := http.client.HTTPConnection("127.0.0.1", port)).request("GET", "/metrics")
            metrics = connection.getresponse().read().decode()
            sizes += map(float, re.findall(r"^process_resident_memory_bytes\S* (\S+)", metrics, re.MULTILINE))
    yield ["Reads", "Resident at first", "At most"]
    yield [f"{reads:,}", *(f"{size / 1e6:.0f} MB" for size in (sizes[0], max(sizes)))]
