"""Long work shows its progress, and can be interrupted."""

import signal

import pytest
from cases import draw

import robpen
from robpen import parallel


@pytest.mark.parametrize("progress", [True, False])
def test_a_long_fit_shows_its_progress(progress, monkeypatch, capsys):
    monkeypatch.setattr(parallel, "_PATIENCE", 0.0)
    robpen.DPD(*draw()).fit(progress=progress)
    assert ("fitting" in capsys.readouterr().err) == progress


def test_an_interrupt_ends_a_fit_and_leaves_the_model_usable(monkeypatch):
    model = robpen.DPD(*draw())
    with monkeypatch.context() as patch:
        patch.setattr(parallel._Watch, "tick", lambda _: signal.default_int_handler(2, None))
        with pytest.raises(KeyboardInterrupt):
            model.fit()
    assert model.fit().support.tolist() == ["x1", "x2"]
