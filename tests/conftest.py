"""Tests that need a GPU are marked ``gpu``, and skipped where there is none."""

import compileall
import gc
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

import fusersym
from fusersym.backends import cuda_available

OURS = "fusersym", "tests", "papers"


class OptionalModule(pytest.Module):
    """Tests that are skipped if they import a package that is not installed."""

    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            missing = error.__cause__
            if type(missing) is ModuleNotFoundError and not missing.name.startswith(OURS):
                pytest.skip(f"needs {missing.name}", allow_module_level=True)
            raise


def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector):
    """A machine with a GPU need not have every extra. Any other run does."""
    if parent.config.option.markexpr == "gpu":
        return OptionalModule.from_parent(parent, path=module_path)
    return None


def pytest_configure(config: pytest.Config) -> None:
    """Compiles the package once for all the processes that tests start, where none would."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(Path(fusersym.__file__).parent, quiet=2)
    gc.set_threshold(200_000)


def pytest_collection_finish() -> None:
    """With torch and every test loaded, collecting garbage would take much of the time."""
    gc.freeze()


def pytest_runtest_logfinish() -> None:
    """What outlives a test is mostly in caches, and later collections need not go over it."""
    gc.collect()
    gc.freeze()


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu") and not cuda_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Keeps the tests, and the processes that they start, away from the user's cache."""
    folder = tmp_path_factory.getbasetemp()
    # The workers of one run have their folders side by side, and share what they compile.
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSERSYM_CACHE_DIR", str(folder / "kernels"))
        yield


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request: pytest.FixtureRequest) -> str:
    return request.param
