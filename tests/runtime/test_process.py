"""Living in someone else's process: settings, threads, forks, Ctrl-C, terminals, memory."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import threadpoolctl

import mercer
from mercer._engine import driver
from mercer._runtime.execution import serial_blas

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or a pty")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's threads and limits")
needs_threads = pytest.mark.skipif(not driver.has_openmp, reason="built without OpenMP")


def run_python(code, **options):
    prelude = "import os, sys, numpy as np, mercer\nrng = np.random.default_rng(0)\n"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    return subprocess.run(command, text=True, timeout=120, check=False, **options)


def test_settings_nest_and_stay_in_their_thread():
    before = mercer.get_config()
    with mercer.config_context(n_threads=3), mercer.config_context(progress=False):
        assert mercer.get_config() == before | {"n_threads": 3, "progress": False}
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(mercer.get_config).result() == before
    assert mercer.get_config() == before


def test_set_config_is_shown(capsys):
    before = mercer.get_config()
    mercer.set_config(n_threads=5)
    mercer.show_config()
    mercer.set_config(**before)
    assert "threads: 5" in capsys.readouterr().out


@pytest.mark.parametrize(
    "settings", [{"n_threads": 0}, {"max_memory": np.nan}, {"progress": "no"}, {"threads": 2}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises((TypeError, ValueError), match=next(iter(settings))):
        mercer.set_config(**settings)


def test_concurrent_callers(rng):
    X = rng.normal(size=(500, 300))

    def work(_):
        model = mercer.KernelRidge(kernel="rbf").fit(X, X[:, 0])
        return mercer.gram(X, kernel="rbf").tobytes() + model.dual_coef_.tobytes()

    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(8) as pool:
        before = threadpoolctl.threadpool_info()
        assert set(pool.map(work, range(16))) == {work(0)}
        assert threadpoolctl.threadpool_info() == before


def test_blas_threads_come_back_when_another_thread_leaves_last():
    before = threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(1) as other:
        with serial_blas:
            other.submit(serial_blas.__enter__).result()
        other.submit(serial_blas.__exit__).result()
    assert threadpoolctl.threadpool_info() == before


def test_joblib_workers(rng):
    X = rng.normal(size=(400, 3))
    results = joblib.Parallel(2)(joblib.delayed(mercer.gram)(X, kernel="rbf") for _ in range(2))
    np.testing.assert_array_equal(results, [mercer.gram(X, kernel="rbf")] * 2)


def test_import_leaves_subnormals_alone():
    assert sys.float_info.min / float(len("four")) > 0


def test_an_unknown_instruction_set_is_refused():
    result = run_python("", env=os.environ | {"MERCER_ISA": "mmx"})
    assert "MERCER_ISA is 'mmx'" in result.stderr


@posix_only
def test_a_forked_child_can_compute():
    result = run_python("""
        import signal
        mercer.set_config(n_threads=2)
        X = rng.normal(size=(600, 300))
        K = mercer.gram(X, kernel="rbf")
        if not (child := os.fork()):
            signal.alarm(30)
            os._exit(int((mercer.gram(X, kernel="rbf") != K).any()))
        print(os.waitpid(child, 0)[1], (mercer.gram(X, kernel="rbf") == K).all())
    """)
    assert result.stdout.split() == ["0", "True"], result.stderr


@posix_only
@pytest.mark.parametrize("n_threads", [None, 2])
def test_a_forked_pool_predicts(n_threads):
    result = run_python(f"""
        import multiprocessing
        mercer.set_config(n_threads={n_threads})
        X = rng.normal(size=(700, 300))
        models = [mercer.KernelRidge(kernel=name).fit(X, X[:, 0]) for name in ("rbf", "linear")]

        def work(_):
            mercer.KernelPCA(kernel="rbf").fit(X), X @ X.T  # these use BLAS's own threads
            return [model.predict(X) for model in models]

        expected = work(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            results = pool.map_async(work, range(2)).get(60)
        print(np.array_equal(results, [expected] * 2), np.array_equal(work(0), expected))
    """)
    assert result.stdout.split() == ["True", "True"], result.stderr


@posix_only
@needs_threads
def test_a_child_forked_before_any_work_keeps_its_threads():
    code = "os.wait() if os.fork() else print(mercer._engine.driver.openmp_limit())"
    result = run_python(code, env=os.environ | {"OMP_NUM_THREADS": "2"})
    assert result.stdout.split() == ["2"], result.stderr


@linux_only
@needs_threads
def test_no_more_threads_start_than_were_asked_for():
    # These are the defaults of a machine with four cores.
    many = {"OMP_NUM_THREADS": "4", "MKL_NUM_THREADS": "4", "MKL_DYNAMIC": "false"}
    code = """
        import psutil
        from mercer import geometry
        X, V = rng.normal(size=(1300, 300)), rng.normal(size=(1300, 60))
        y, rbf = X[:, 0] > 0, {"kernel": "rbf"}
        before, results = psutil.Process().num_threads(), set()
        for n_threads in 1, 3:
            mercer.set_config(n_threads=n_threads)
            ridge = mercer.KernelRidge(**rbf).fit(X, V)
            same = mercer.gram(X, **rbf), mercer.GramOperator(X, **rbf) @ V, ridge.predict(X)
            results.add(b"".join(array.tobytes() for array in same))
            ridge.predict(X[:300], return_std=True)
            for kernel in "rbf", "linear":
                mercer.GramOperator(X, kernel=kernel).centered() @ V
                mercer.KernelRidgeCV(kernel=kernel).fit(X[:500], V[:500]).predict(X)
                mercer.KernelPCA(40, kernel=kernel).fit(X[:500]).transform(X)
                mercer.KernelDiscriminantAnalysis(kernel=kernel).fit(X, y).transform(X)
                mercer.KernelKMeans(kernel=kernel, n_init=1).fit(X).predict(X)
                mercer.KernelPerceptron(kernel=kernel).fit(X, y).predict(X)
                mercer.Nystroem(kernel=kernel).fit_transform(X)
                geometry.hsic_test(X[:500], V[:500], kernel=kernel, n_permutations=50)
                geometry.mmd_test(X[:500], X[500:], kernel=kernel, n_permutations=50)
            print(1 + psutil.Process().num_threads() - before)
        print(len(results))
    """
    result = run_python(code, env=os.environ | many)
    assert result.stdout.split() == ["1", "3", "1"], result.stderr


@linux_only
@needs_threads
@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two CPUs")
@pytest.mark.parametrize("first", ["mercer", "sklearn"])
def test_bound_threads_get_a_cpu_each(first):
    code = f"""
        import {first}, mercer, os, threading
        from mercer._runtime.execution import for_each
        both, cpus = threading.Barrier(2), set()
        for_each(lambda _: (both.wait(20), cpus.add(min(os.sched_getaffinity(0)))), 2, 1e-3)
        print(len(cpus))
    """
    bound = os.environ | {"OMP_PROC_BIND": "true", "OMP_NUM_THREADS": "2"}
    command = [sys.executable, "-c", textwrap.dedent(code)]
    assert subprocess.check_output(command, env=bound, text=True).split() == ["2"]


@linux_only
@pytest.mark.process_memory
@pytest.mark.parametrize(
    ("limit", "used", "room", "settings"),
    [
        ("AS", "vms", 100e6, {}),
        ("DATA", "data", 100e6, {}),
        ("AS", "vms", 2e9, {"OMP_STACKSIZE": "512M"}),
    ],
)
def test_only_the_threads_that_fit_are_started(limit, used, room, settings):
    code = f"""
        import psutil, resource
        mercer.set_config(n_threads=16)
        cap = psutil.Process().memory_info().{used} + int({room})
        resource.setrlimit(resource.RLIMIT_{limit}, (cap, cap))
        for features in 3, 300:  # without BLAS, and with it
            X = rng.normal(size=(2500, features))
            print(np.isclose(mercer.gram(X)[-1, 0], X[-1] @ X[0]))
        print(len(mercer.KernelPCA(kernel="rbf").fit(X[:500]).eigenvalues_))  # LAPACK's threads
    """
    result = run_python(code, env=os.environ | settings)
    assert result.stdout.split() == ["True", "True", "499"], result.stderr


@posix_only
def test_ctrl_c_ends_work_that_would_take_many_minutes():
    result = run_python("""
        import signal
        from mercer import geometry, kernels
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        X = rng.normal(size=(1_000_000, 8))
        y = X[:, 0] * X[:, 1] > 0
        rbf, wide = {"kernel": "rbf"}, rng.random((8000, 1000))
        for work in [
            lambda: kernels.BSpline(20)(wide),
            lambda: mercer.GramOperator(X, **rbf) @ y,
            lambda: mercer.KernelRidge(**rbf).fit(X, y),
            lambda: mercer.KernelRidge(**rbf, solver="cholesky").fit(X[:16000], y[:16000]),
            lambda: mercer.KernelRidge(**rbf, solver="nystroem", n_components=5000).fit(X, y),
            lambda: mercer.KernelRidgeCV(**rbf).fit(X[:8000], y[:8000]),
            lambda: mercer.KernelPCA(2, **rbf).fit(X),
            lambda: mercer.KernelPerceptron(**rbf, gamma=50).fit(X, y),
            lambda: mercer.KernelKMeans(**rbf, n_init=1).fit(X),
            lambda: mercer.KernelDiscriminantAnalysis().fit(X, y),
            lambda: geometry.squared_mmd(X, X + 1, **rbf),
            lambda: geometry.hsic_test(X[:9000], X[:9000], **rbf, n_permutations=10**5),
        ]:
            signal.setitimer(signal.ITIMER_REAL, 0.4)
            try:
                work()
            except KeyboardInterrupt:
                print(mercer.gram(np.ones((300, 1))).sum())
    """)
    assert result.stdout.split() == ["90000.0"] * 12, result.stderr


@posix_only
def test_ctrl_c_ends_a_dense_decomposition_before_it_is_done():
    result = run_python("""
        import signal
        from mercer._linalg.dense.symmetric import eigenpairs
        K = mercer.gram(rng.normal(size=(4000, 8)), kernel="rbf")

        stages = set()

        def interrupt_at_the_fourth_stage(*_):
            stages.add(K[-1, -1])
            if len(stages) == 4:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt_at_the_fourth_stage)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        try:
            eigenpairs(K)
        except KeyboardInterrupt:
            print(len(mercer.KernelPCA(kernel="rbf").fit(100 * np.eye(1200)).eigenvalues_))
    """)
    assert result.stdout.split() == ["1199"], result.stderr


@pytest.mark.process_memory
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_cap_on_memory_is_kept_or_named():
    result = run_python("""
        import psutil, resource
        mercer.set_config(n_threads=2)
        X = rng.normal(size=(12_000, 3))
        mercer.KernelRidge(kernel="rbf").fit(X[:2000], X[:2000, 0])  # threads take their buffers
        cap = psutil.Process().memory_info().vms + 400_000_000
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for work in [
            lambda: mercer.gram(X),
            lambda: mercer.KernelRidge(kernel="rbf", solver="cholesky").fit(X, X[:, 0]),
            lambda: mercer.KernelRidgeCV(kernel="rbf").fit(X, X[:, 0]),
            lambda: mercer.KernelPCA(kernel="laplacian").fit(X),
            lambda: mercer.Nystroem(n_components=9000).fit(X),
        ]:
            try:
                work()
            except MemoryError as error:
                print("GB is free" in str(error))
        print(mercer.KernelRidge(kernel="rbf").fit(X, X[:, 0]).residual_ < 1e-7)
    """)
    assert result.stdout.split() == ["True"] * 6, result.stderr


LONG_PRODUCT = """
    import time
    from mercer._runtime import execution
    execution._BAR_DELAY_SECONDS = 0.01
    slow = mercer.kernels.Custom(lambda A, B: time.sleep(0.06) or A @ B.T)
    mercer.set_config(progress={})
    mercer.GramOperator(np.ones((2048, 1)), kernel=slow) @ np.ones(2048)
"""


@posix_only
@pytest.mark.parametrize("progress", [True, False])
def test_a_bar_shows_on_a_terminal(progress):
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    run_python(LONG_PRODUCT.format(progress), stderr=terminal)
    os.write(terminal, b".")
    shown = os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert (b"%|" in shown) == progress


def test_no_bar_shows_in_a_pipe():
    result = run_python(LONG_PRODUCT.format(True))
    assert (result.returncode, result.stderr) == (0, "")


def test_a_long_call_leaves_the_start_method_open_and_no_thread_behind():
    after = """
    import multiprocessing, threading
    multiprocessing.set_start_method("spawn")
    print(threading.active_count())
    """
    result = run_python(LONG_PRODUCT.format(True) + after)
    assert result.stdout.split() == ["1"], result.stderr


@pytest.mark.parametrize("removal", ["sys.stderr = None", "sys.stderr.close()"])
def test_a_long_call_needs_no_stderr(removal):
    result = run_python(f"    {removal}{LONG_PRODUCT.format(True)}    print('done')")
    assert result.stdout.split() == ["done"]
