from contextlib import contextmanager
from itertools import cycle, islice
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime import clock
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import RATE_HZ, Gap
from edge_runtime.sources import live

SECOND_NS = 10**9


class ScriptedCard:
    """Each opening delivers its (time, overrun) seconds at once, or fails."""

    def __init__(self, monkeypatch, *openings):
        self.openings, self.now_ns = iter(openings), 0
        monkeypatch.setattr(clock, "monotonic_ns", lambda: self.now_ns)
        monkeypatch.setattr(live, "STALL_S", 0.01)
        monkeypatch.setattr(live, "RETRY_S", 0)

    @contextmanager
    def capturing(self, deliver):
        self.deliver = deliver
        if isinstance(opening := next(self.openings), Exception):
            self.now_ns += SECOND_NS
            raise opening
        for second in opening:
            self.send(*second)
        yield

    def send(self, at_s, overrun=False):
        self.now_ns = round((at_s + 1) * SECOND_NS)
        self.deliver(np.ones((RATE_HZ, 2), np.int32), round(at_s * SECOND_NS), overrun)


def take(capture, count):
    return [
        (each.block.reason if isinstance(each.block, Gap) else "words", each.frames / RATE_HZ)
        for each in islice(capture, count)
    ]


@pytest.mark.parametrize("announced", [True, False])
def test_an_overrun_reopens_the_card_and_is_a_gap_of_its_true_length(monkeypatch, announced):
    card = ScriptedCard(monkeypatch, [(0,), (1,), (3, announced), (4,)], [(5.25,), (6.25,)])
    expected = [("starting", 1), ("words", 1), ("overrun", 3), ("overrun", 1.25), ("words", 1)]
    assert take(live.live_capture(card, 2), 5) == expected


@given(st.lists(st.integers(1, 70_000), min_size=1, max_size=20))
def test_periods_of_any_length_come_out_as_whole_seconds(lengths):
    words = np.arange(8 * RATE_HZ, dtype=np.int32).reshape(-1, 2)

    @contextmanager
    def capturing(deliver):
        start, started_ns = 0, clock.monotonic_ns()
        for frames in cycle(max(length, 500) for length in lengths):
            deliver(words[start : start + frames], started_ns + live.to_ns(start), False)
            if (start := start + frames) >= len(words):
                break
        yield

    _, *seconds = islice(live.live_capture(SimpleNamespace(capturing=capturing), 1), 4)
    assert np.array_equal(np.stack([each.block for each in seconds]).ravel(), words[RATE_HZ:, 0])


def test_blocks_take_turns_and_the_one_in_use_is_never_refilled(monkeypatch):
    card = ScriptedCard(monkeypatch, [(0,), (1,)])
    capture, blocks = live.live_capture(card, 2), []
    assert take(capture, 1) == [("starting", 1)]
    for second in range(2, 10):
        blocks.append(next(capture).block)
        blocks[-1][:] = 0
        card.send(second)
        assert not blocks[-1].any()
    assert len(set(map(id, blocks))) == 3  # in use, waiting, and being filled


def test_late_readings_do_not_move_the_clock_but_drift_does(monkeypatch):
    card = ScriptedCard(monkeypatch, [(0,), (1,), (2.4,), (3.0002,), (4.0003,)])
    starts_s = [each.start_ns / 1e9 for each in islice(live.live_capture(card, 2), 5)]
    assert starts_s == pytest.approx([0, 1, 2.001, 3.0002, 4.0003], abs=1e-6)


def test_a_reader_that_falls_behind_costs_sound_but_never_holds_up_the_card(monkeypatch):
    card = ScriptedCard(monkeypatch, [(second,) for second in range(30)])
    capture = live.live_capture(card, 2)
    assert take(capture, 10) == [("starting", 1)] + [("words", 1)] * 9
    card.send(30)
    assert take(capture, 2) == [("overloaded", 20), ("words", 1)]


def test_a_card_that_stalls_and_vanishes_is_reopened_with_no_time_lost(monkeypatch):
    gone = SomasoundError("no sound card")
    card = ScriptedCard(monkeypatch, [(0,), (1,)], gone, gone, [(4,), (5,)])
    captured = list(islice(live.live_capture(card, 1), 7))
    assert "stopped sending" in captured[2].problem
    assert captured[3].problem == "no sound card"
    assert {each.block.reason for each in captured[2:6]} == {"no_device"}
    assert sum(each.frames for each in captured[:6]) == 5 * RATE_HZ
    assert captured[6].block.shape == (RATE_HZ, 1)


def test_repeated_overruns_are_a_fault(monkeypatch):
    card = ScriptedCard(monkeypatch, *([(2 * second, True)] for second in range(5)))
    problems = [each.problem for each in islice(live.live_capture(card, 2), 5)]
    assert ["keeps overrunning" in problem for problem in problems] == [False] * 4 + [True]
