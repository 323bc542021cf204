"""The server as a real process, on loopback."""

import os
import random
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

import kithrec as kr

KILLS = int(os.environ.get("KITHREC_TEST_KILLS", "20"))


def test_no_acknowledged_write_is_lost_to_a_kill(community, tmp_path, start_server):
    kr.Popular().fit(community.events).save(path := tmp_path / "m.kith")
    acknowledged, pauses = [], random.Random(0)

    def write(address, name):
        with httpx.Client(base_url=address, trust_env=False, verify=False) as client:
            for number in range(2000):
                event = {"user": f"{name}-{number}", "item": "film1", "action": "buy"}
                try:
                    client.post("/events", json=[event]).raise_for_status()
                except httpx.TransportError:
                    return
                acknowledged.append(event["user"])

    for life in range(KILLS):
        (process, address), before = start_server(path), len(acknowledged)
        with ThreadPoolExecutor(3) as pool:
            writers = [pool.submit(write, address, f"{life}-{writer}") for writer in range(3)]
            while len(acknowledged) < before + 3 and not any(writer.done() for writer in writers):
                time.sleep(0.01)
            time.sleep(pauses.random() / 20)
            process.kill()
        for writer in writers:
            writer.result()
    data = kr.load(path).data
    assert len(acknowledged) >= 3 * KILLS
    assert (data.history.select(data.users.ids.codes(acknowledged)).sizes == 1).all()


def test_a_write_to_one_worker_shows_in_every_other(community, tmp_path, start_server):
    kr.Popular().fit(community.events).save(path := tmp_path / "m.kith")
    _, address = start_server(path, None, "--workers", "2")
    limits, workers = httpx.Limits(max_keepalive_connections=0), set()
    with httpx.Client(base_url=address, trust_env=False, timeout=60, limits=limits) as client:
        for turn in range(1200):
            client.post("/items/unhide" if turn % 2 else "/items/hide", json=["film1"]).raise_for_status()
            assert len(client.get("/recommend?user=x&allow=film1").json()["items"]) == turn % 2
            workers |= set(re.findall(r'process="(\d+)"', client.get("/metrics").text))
            if len(workers) == 2 and turn >= 20:
                break
            time.sleep(0.05 if len(workers) < 2 else 0)
    assert len(workers) == 2


def test_a_worker_lets_go_of_a_kept_connection_so_that_others_get_their_share(community, tmp_path, start_server):
    kr.Popular().fit(community.events).save(path := tmp_path / "m.kith")
    _, address = start_server(path, None, "--workers", "2")
    with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
        answers = [client.get("/recommend?user=x").raise_for_status() for _ in range(100)]
    assert [answer.headers.get("connection") for answer in answers].count("close") == 1


def test_a_new_file_is_noticed_and_generated_requests_find_no_500(community, tmp_path, start_server):
    kr.Popular().fit(community.events).save(path := tmp_path / "m.kith")
    _, address = start_server(path)
    kr.Ensemble().fit(community.dataset(community.interactions, context=["company"])).save(path)
    for _ in range(600):
        if (served := httpx.get(f"{address}/model", trust_env=False, timeout=60).json()["model"]) == "ensemble":
            break
        time.sleep(0.1)
    assert served == "ensemble"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{address}/openapi.json", "--phases=fuzzing"]
    command += ["--checks=not_a_server_error", "--max-examples=15", "--generation-deterministic"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"Tested: (\d+)", done.stdout)[1]) > 25
