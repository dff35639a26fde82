"""Long work shows its progress, and can be interrupted."""

import signal
import sys

import pytest
from cases import draw

import robpen
from robpen import parallel


@pytest.mark.parametrize("terminal", [True, False])
@pytest.mark.parametrize("progress", [True, False])
def test_long_work_shows_its_progress_on_a_terminal(progress, terminal, monkeypatch, capsys):
    monkeypatch.setattr(parallel, "_PATIENCE", 0.0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    robpen.DPD(*draw()).fit(progress=progress).average(progress=progress)
    written = capsys.readouterr().err
    if progress and terminal:
        assert "fitting" in written
        assert "averaging" in written
    else:
        assert not written


def test_an_interrupt_ends_a_fit_and_leaves_the_model_usable(monkeypatch):
    model = robpen.DPD(*draw())
    with monkeypatch.context() as patch:
        patch.setattr(parallel._Watch, "tick", lambda _: signal.default_int_handler(2, None))
        with pytest.raises(KeyboardInterrupt):
            model.fit()
    assert model.fit().support.tolist() == ["x1", "x2"]
