"""The HTTP service against Cornac's, under wrk on loopback. Neither caches responses.

python benchmarks/serving.py CASES/lastfm-top [CASES/epinions-top]
python benchmarks/serving.py CASES/lastfm-top --memory
"""

import argparse
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cornac
import httpx
from cases import Case

import kithrec as kr

CONNECTIONS = 8
SECONDS = 4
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


@contextmanager
def running(command: list[str], folder: Path, environment: dict[str, str]) -> Iterator[str]:
    """Starts a server on a free port, which stands for PORT in the command, and yields its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *(word.replace("PORT", str(port)) for word in command)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, env=os.environ | environment, **quiet) as server:
        try:
            for _ in range(300):
                try:
                    httpx.get(f"http://127.0.0.1:{port}/", timeout=120, trust_env=False)
                    break
                except httpx.TransportError:
                    time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def our_server(model: kr.Model, case: Case, folder: Path, workers: int = 1):
    if not (path := folder / f"{model.name}.kith").exists():
        model.fit(kr.Dataset.read(case.train, **case.sides)).save(path)
    fresh = shutil.copy(path, folder / f"{model.name}-{workers}.kith")  # Without the last run's journal.
    return running(["kithrec", "serve", str(fresh), "--port", "PORT", "--workers", str(workers)], folder, {})


def cornacs_server(case: Case, folder: Path, **environment: str):
    """BPR at the rank of `als`, behind four gunicorn workers as Cornac's docs advise."""
    rows = [(str(user), str(item), 1.0) for user, item in case.train.select("user", "item").iter_rows()]
    cornac.models.BPR(k=64, max_iter=5).fit(cornac.data.Dataset.from_uir(rows)).save(str(folder), save_trainset=True)
    environment |= {"MODEL_PATH": str(folder / "BPR"), "MODEL_CLASS": "cornac.models.BPR"}
    return running(["gunicorn", "-b", "127.0.0.1:PORT", "-w", "4", "cornac.serving.app:app"], folder, environment)


def load(address: str, case: Case, routes: dict[str, str], write_every: int, seconds: int) -> tuple[int, float, float]:
    """The number of requests, how many a second, and the 99th percentile in milliseconds."""
    users = case.train["user"].unique().sort().sample(10_000, with_replacement=True, seed=0)
    ids = {"users": users, "items": case.train["item"].sample(10_000, seed=0)}
    fields = {name: ",".join(map(str, column)) for name, column in ids.items()} | routes
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        text = SCRIPT.format(**fields, write_every=write_every)
        print(text.replace("RATING", ',"rating":4' if "rating" in case.train else ""), file=script, flush=True)
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=10s", "-s", script.name, address]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    requests, microseconds, slow, failed = map(float, output.partition("RESULT")[2].split())
    assert not failed, output
    return int(requests), requests / microseconds * 1e6, slow / 1000


def compare(case: Case, folder: Path) -> None:
    servers = {
        "Cornac BPR": (lambda: cornacs_server(case, folder), CORNACS),
        # Its docs do not say so, but its workers' BLAS threads fight over the cores.
        "Cornac, OMP_NUM_THREADS=1": (lambda: cornacs_server(case, folder, OMP_NUM_THREADS="1"), CORNACS),
        "als": (lambda: our_server(kr.ALS(), case, folder), OURS),
        "als, 2 workers": (lambda: our_server(kr.ALS(), case, folder, 2), OURS),
        "ensemble": (lambda: our_server(kr.Ensemble(), case, folder), OURS),
        "ensemble, 2 workers": (lambda: our_server(kr.Ensemble(), case, folder, 2), OURS),
    }
    for name, (start, routes) in servers.items():
        with start() as address:
            load(address, case, routes, 0, SECONDS)  # Lets every worker come up.
            figures = [load(address, case, routes, write_every, SECONDS)[1:] for write_every in (0, 10)]
        reads, mixed = (f"{rate:6.0f}/s, p99 {slow:6.1f} ms" for rate, slow in figures)
        print(f"{case.name:13} {name:25} reads {reads}    one write in ten {mixed}", flush=True)


def watch_memory(case: Case, folder: Path) -> None:
    with our_server(kr.Ensemble(), case, folder) as address:
        requests = 0
        while requests < 1_000_000:
            requests += load(address, case, OURS, 0, 30)[0]
            metrics = httpx.get(f"{address}/metrics", trust_env=False).text
            resident = float(re.findall(r"^process_resident_memory_bytes (\S+)", metrics, re.MULTILINE)[0])
            print(f"{requests:9,} reads: {resident / 1e6:.1f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--memory", action="store_true", help="watch memory over a million reads instead")
    arguments = parser.parse_args()
    for path in arguments.cases:
        with tempfile.TemporaryDirectory() as scratch:
            (watch_memory if arguments.memory else compare)(Case.read(path), Path(scratch))
