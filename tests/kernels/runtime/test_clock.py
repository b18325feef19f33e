from numba.core import event

from bayesieve.kernels.runtime import clock


def test_the_clock_stands_still_while_compiling(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(clock.time, "monotonic", lambda: now[0])
    working = clock._WorkingClock()
    with event.install_listener("compiling", working):
        now[0] = 1.0
        with event.trigger_event("compiling"):
            now[0] = 5.0
            with event.trigger_event("compiling"):
                now[0] = 9.0
            assert working() == 1.0
        now[0] = 11.0
    assert working() == 3.0


def test_an_inner_allowance_cannot_outlast_the_outer_one():
    with clock.allowing(2, seconds=-1), clock.allowing(1, seconds=100):
        assert clock.out_of_time() and clock.allowed_threads() == 1
    assert not clock.out_of_time()
