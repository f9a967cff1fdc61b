"""`pytest --gpu`: only the tests that need a GPU, the most telling first, each failure at once."""

import pytest

MOST_TELLING_FIRST = (
    *("test_inductor", "test_check", "test_step", "test_fast_path", "test_cross_entropy"),
    *("test_optimizer", "test_large_batches", "test_loop"),
)


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help=__doc__)


def pytest_configure(config):
    if config.getoption("gpu"):
        import torch

        if not torch.cuda.is_available():
            raise pytest.UsageError("torch sees no GPU here; `morphlm check device=cuda` says why")
        config.pluginmanager.register(_GpuRun(config))


class _GpuRun:
    def __init__(self, config):
        self.config = config

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        def needs_gpu(item):
            return any("GPU" in mark.kwargs["reason"] for mark in item.iter_markers("skipif"))

        places = {name: place for place, name in enumerate(MOST_TELLING_FIRST)}
        self.config.hook.pytest_deselected(items=[x for x in items if not needs_gpu(x)])
        items[:] = sorted(filter(needs_gpu, items), key=lambda x: places.get(x.path.stem, 99))

    def pytest_runtest_logreport(self, report):
        terminal = self.config.pluginmanager.get_plugin("terminalreporter")
        if report.failed and not hasattr(self.config, "workerinput"):
            crash = getattr(report.longrepr, "reprcrash", report.longrepr)
            terminal.write_line(f"\nFAILED {report.nodeid}\n{str(crash)[:2000]}")
            terminal.flush()
