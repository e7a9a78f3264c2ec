"""How much memory is free, and whose it is."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace
from unittest import mock

import joblib
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose

import mercer
from mercer._runtime import cgroups, memory

GB = 10**9
V2 = "0::/job/step", "/", "cgroup2 cgroup2 rw"
V2_USE = {"memory.current": 7.9 * GB, "memory.stat": f"anon 5\nactive_file {7 * GB}"}
V1_FILES = {
    "memory.limit_in_bytes": 8 * GB,
    "memory.usage_in_bytes": 7.9 * GB,
    "memory.stat": f"total_active_file {5 * GB}\ntotal_inactive_file {2 * GB}\ntotal_shmem 9",
}


def machine_with(available):
    return mock.patch("psutil.virtual_memory", return_value=SimpleNamespace(available=available))


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    """Puts the process in a mock tree of groups, on a machine with plenty of memory."""

    def enter(membership, root, file_system, folder, files):
        (group := tmp_path / "mount" / folder).mkdir(parents=True)
        for name, content in files.items():
            (group / name).write_text(f"{content if isinstance(content, str) else int(content)}\n")
        (tmp_path / "cgroup").write_text(f"9:pids:/other\n{membership}\n")
        (tmp_path / "mountinfo").write_text(
            "23 1 8:1 / / rw - ext4 /dev/root rw\n"
            f"36 23 0:33 {root} {tmp_path / 'mount'} rw shared:9 - {file_system}\n"
        )

    monkeypatch.setattr(cgroups, "_OWN_PROCESS", tmp_path)
    with machine_with(100 * GB):
        yield enter


@pytest.mark.parametrize(
    ("tree", "free"),
    [
        ((*V2, "job", V2_USE | {"memory.max": 8 * GB, "memory.high": "max"}), 7.1),
        ((*V2, "job/step", V2_USE | {"memory.max": "max", "memory.high": 3 * GB}), 2.1),
        ((*V2, "job", V2_USE | {"memory.max": 8 * GB, "memory.high": GB / 2}), 0),
        ((*V2, "job", V2_USE | {"memory.max": "max"}), 100),
        ((*V2, "another", V2_USE | {"memory.max": GB}), 100),
        (("4:memory:/gone", "/", "cgroup cgroup rw,memory", "", V1_FILES), 7.1),
        (("4:cpu,memory:/job", "/", "cgroup cgroup rw,cpu,memory", "job", V1_FILES), 7.1),
        (("4:memory:/box/job", "/box", "cgroup cgroup rw,memory", "job", V1_FILES), 7.1),
        (("0::/../job", "/box", "cgroup2 none rw", "", V2_USE | {"memory.max": GB}), 0.1),
    ],
    ids=["max", "high", "over", "none", "sibling", "v1", "co-mounted", "subtree", "outside"],
)
def test_a_cgroup_leaves_its_limit_less_what_it_cannot_reclaim(cgroup, tree, free):
    cgroup(*tree)
    assert memory.free_memory() == pytest.approx(free * GB)


def test_a_matrix_may_take_the_place_of_cache_but_not_of_data(cgroup, tmp_path):
    cgroup(*V2, "job", V2_USE | {"memory.max": 7.91 * GB})
    assert mercer.gram(np.ones((3000, 1))).shape == (3000, 3000)
    (tmp_path / "mount/job/memory.stat").write_text(f"anon {7 * GB}\n")
    with pytest.raises(MemoryError, match=r"0\.01 GB is free"):
        mercer.gram(np.ones((3000, 1)))


@pytest.mark.process_memory
@pytest.mark.skipif(not psutil.LINUX, reason="only Linux counts mappings against the limit")
def test_a_limit_on_data_bounds_free_memory():
    code = """if True:
        import psutil
        from mercer._runtime import memory
        own = psutil.Process()
        own.rlimit(psutil.RLIMIT_DATA, (own.memory_info().data + 10**8,) * 2)
        assert 9e7 < memory.free_memory() <= 1e8"""
    subprocess.run([sys.executable, "-c", code], check=True)


def default_budget():
    return memory.memory_budget(np.inf)


def test_joblib_s_threads_share_the_default_budget():
    calls = [joblib.delayed(default_budget)()] * 3
    with machine_with(1.2 * GB):
        assert joblib.Parallel(3, backend="threading")(calls) == [0.3 * GB] * 3
        assert memory.memory_budget(np.inf) == 0.9 * GB


def test_joblib_s_processes_share_the_default_budget_but_not_max_memory():
    def budgets():
        with mock.patch("psutil.virtual_memory", return_value=SimpleNamespace(available=1.2 * GB)):
            default = memory.memory_budget(np.inf)
        with mercer.config_context(max_memory=GB):
            return default, memory.memory_budget(np.inf)

    assert joblib.Parallel(2)([joblib.delayed(budgets)()] * 2) == [(0.45 * GB, GB)] * 2


@pytest.mark.skipif(not psutil.LINUX, reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_share_the_default_budget():
    fork = multiprocessing.get_context("fork")
    with machine_with(1.2 * GB), ProcessPoolExecutor(3, fork) as pool:
        assert pool.submit(memory.memory_budget, np.inf).result() == 0.3 * GB


def test_an_indefinite_fit_may_exceed_its_worker_s_share(rng, monkeypatch):
    monkeypatch.setattr(memory, "pool_processes", lambda: 500)
    X, y = rng.normal(size=(1200, 3)), rng.normal(size=1200)
    with machine_with(GB):
        model = mercer.KernelRidge(kernel="sigmoid", gamma=1).fit(X, y)
    assert model.solver_ == "dense"
    assert_allclose(np.tanh(X @ X.T + 1) @ model.dual_coef_ + model.dual_coef_, y, atol=1e-6)
