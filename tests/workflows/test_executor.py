import os
import subprocess
import sys
import threading
import time
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest

import bayesieve as bs
from bayesieve.cli.app import run_command
from bayesieve.workflows.executor import Executor

distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
DATA = np.random.default_rng(0).normal(size=(40, 30))
PROBIT = {"series": [0] * 40, "model": "probit", "precision": 0.1, "random_seed": 1}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A client of a real scheduler, and its two worker processes."""
    folder = tmp_path_factory.mktemp("dask")
    file = ["--scheduler-file", str(folder / "scheduler.json")]
    commands = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1"]] * 2]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *command, *LOOPBACK, *file],
            cwd=folder,
            env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)},
            stderr=subprocess.DEVNULL,
        )
        for command in commands
    ]
    try:
        wait_until((folder / "scheduler.json").exists)
        with distributed.Client(scheduler_file=file[1], set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def parcels(client):
    on_workers = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    on_scheduler = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.plugins))
    return [name for names in (*on_workers, on_scheduler) for name in names if "bayesieve" in name]


@pytest.mark.parametrize("place", ["in turn", "threads", "cluster"])
def test_a_failure_is_a_result_and_map_raises_it(place, request):
    scheduler = request.getfixturevalue("cluster")[0] if place == "cluster" else None
    executor, divide = Executor(2 if place == "threads" else 1, scheduler, threads=True), partial(divmod, 6)
    results = dict(executor.as_finished(divide, [1, 0, 4]))
    assert (results[0], type(results[1]), results[2]) == ((6, 0), ZeroDivisionError, (1, 2))
    assert executor.map(divide, [4, 3]) == [(1, 2), (2, 0)] and executor.map(divide, []) == []
    with pytest.raises(ZeroDivisionError):
        executor.map(divide, [1, 0])


def test_joblibs_multiprocessing_backend_runs():
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        assert Executor().map(abs, [-1, -2, 3]) == [1, 2, 3]


@pytest.mark.slow
def test_a_task_that_kills_its_worker_fails_alone(tmp_path):
    def work(task):
        return os._exit(1) if task == 0 else time.sleep(0.5) or task

    settings = {"distributed.scheduler.allowed-failures": 0, "temporary-directory": str(tmp_path)}
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 1, "threads_per_worker": 3}
    with (
        pytest.importorskip("dask").config.set(settings),
        distributed.LocalCluster(**local) as own,
        distributed.Client(own, set_as_default=False) as client,
    ):
        results = dict(Executor(scheduler=client).as_finished(work, range(3)))
    assert isinstance(results.pop(0), distributed.KilledWorker) and results == {1: 1, 2: 2}


def test_each_worker_gets_the_data_once_and_drops_it_afterwards(cluster):
    def work(seen, _):
        seen.append(time.sleep(0.01))
        return os.getpid(), len(seen)

    results = pd.DataFrame(Executor(scheduler=cluster[0]).map(partial(work, []), range(40)))
    assert results[0].nunique() == 2 and not results.duplicated().any()
    assert not parcels(cluster[0])


def test_a_killed_client_leaves_nothing_on_the_cluster(cluster):
    client, _ = cluster
    call = f"Executor(scheduler={client.scheduler.address!r}).map(time.sleep, [0.1] * 999)"
    script = f"import time; from bayesieve.workflows.executor import Executor; {call}"
    with subprocess.Popen([sys.executable, "-c", script]) as run:
        try:
            wait_until(lambda: len(parcels(client)) == 3)
        finally:
            run.kill()
    wait_until(lambda: not parcels(client))


def test_folds_on_a_cluster_equal_local_ones(cluster):
    trace = bs.sample(bs.probit_model(DATA[:, 1:6], DATA[:, 0] > DATA[:, 1]), precision=0.1, random_seed=1)
    validate = partial(bs.cross_validate, trace, folds=3, precision=0.1, random_seed=1)
    pd.testing.assert_frame_equal(validate().predictions, validate(scheduler=cluster[0]).predictions)


def test_the_command_takes_a_schedulers_address(cluster, tmp_path):
    pd.DataFrame(DATA).add_prefix("g").to_csv(table := tmp_path / "table.csv", index=False)
    ways = {"here": [], "there": ["--scheduler", cluster[0].scheduler.address]}
    for name, options in ways.items():
        command = ["network", str(table), "--per-target", "boolean", "--out", str(tmp_path / name)]
        assert run_command([*command, *options]) == 0
    assert (tmp_path / "here/edges.csv").read_text() == (tmp_path / "there/edges.csv").read_text()


@pytest.mark.slow
def test_targets_on_a_cluster_equal_local_ones_though_a_worker_is_killed_halfway(cluster, tmp_path):
    (client, workers), saved, left = cluster, tmp_path / "saved", []
    local = bs.fit_targets(DATA, **PROBIT)

    def kill_one():
        wait_until(lambda: saved.exists() and saved.read_bytes().count(b"\n") >= 10)
        workers[0].kill()
        left.append(30 - saved.read_bytes().count(b"\n"))

    (killer := threading.Thread(target=kill_one)).start()
    remote = bs.fit_targets(DATA, scheduler=client, checkpoint=saved, **PROBIT)
    killer.join()
    assert remote and left[0] > 0 and len(client.nthreads()) == 1
    pd.testing.assert_frame_equal(local.edges, remote.edges, check_exact=True)
