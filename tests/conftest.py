import gc
import os
import tempfile
from importlib.metadata import version

_CACHE = tempfile.TemporaryDirectory(prefix="rcrnn-tests-")
_SHARED = os.environ.setdefault("RCRNN_TESTS_CACHE", _CACHE.name)  # the workers share compiled programs
# These compile in half the time, where jaxlib still has them.
_OLD_EMITTERS = " --xla_cpu_use_fusion_emitters=false" * version("jaxlib").startswith("0.10.")
os.environ |= {  # before JAX is imported; the commands that tests start inherit them
    "JAX_NUM_CPU_DEVICES": "2",
    "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",  # compiling is most of the tests' time
    "XLA_FLAGS": "--xla_cpu_parallel_codegen_split_count=1" + _OLD_EMITTERS,
    "OMP_NUM_THREADS": "1",  # each worker has one core, and waiting threads spin
    "JAX_DEFAULT_MATMUL_PRECISION": "highest",
    "JAX_COMPILATION_CACHE_DIR": f"{_SHARED}/jax",
    "JAX_COMPILATION_CACHE_MAX_SIZE": str(2**30),  # with a limit, JAX locks the cache
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TFDS_DATA_DIR": f"{_CACHE.name}/tfds",
    "HF_HUB_OFFLINE": "1",
}

import hypothesis  # noqa: E402
import pytest  # noqa: E402
from helpers import CASES, small_config, timelines  # noqa: E402

import rcrnn_jax  # noqa: E402
from rcrnn_jax.console import log  # noqa: E402

gc.set_threshold(200_000)  # tracing makes many objects
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def workdir(tmp_path_factory):
    """A finished run on `timelines()`."""
    folder = tmp_path_factory.mktemp("run")
    rcrnn_jax.train(timelines(), small_config({"train.epochs": 12}), folder)
    return folder


@pytest.fixture(scope="session")
def tagger(workdir):
    return rcrnn_jax.load(workdir)


@pytest.fixture(scope="session")
def svm(tmp_path_factory):
    """The workdir of a model that needs no compiling, for complaint, praise and none."""
    folder = tmp_path_factory.mktemp("svm")
    rcrnn_jax.train(CASES / "splits", "strong_svm", folder)
    return folder


@pytest.fixture
def said(caplog):
    """Returns all that has been logged so far."""
    log.addHandler(caplog.handler)
    yield lambda: caplog.text
    log.removeHandler(caplog.handler)
