"""The frame, message and batch parsers, on good input and on anything else."""

import random
import tracemalloc
import zlib
from contextlib import suppress

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.log.records import ClockPoint, Coverage, Event, Mark, to_row
from firmware_bridge import batches, messages
from firmware_bridge.errors import BadMessage
from firmware_bridge.frames import VERSION, Frame, FrameReader
from firmware_bridge.stream import Stream
from tests.firmware_bridge.rig import make_records, make_run

WORD = st.integers(0, 2**32 - 1)
FRAMES = st.builds(
    Frame,
    st.just(VERSION),
    st.booleans(),
    st.integers(0, 5),
    st.integers(0, 3),
    WORD,
    st.integers(0, 3) | WORD,
    st.binary(max_size=512),
)
SAMPLE, SMALL = st.integers(0, 2**42), st.integers(-200, 24_000)
SCORE, TEXT = st.integers(0, 100).map(lambda n: n / 100), st.text(max_size=8)
MAYBE = st.none() | SMALL
RECORDS = st.one_of(
    st.builds(Event, SMALL, TEXT, SAMPLE, SAMPLE, SCORE, SMALL, SMALL, TEXT, SMALL, MAYBE, MAYBE),
    st.builds(Coverage, SMALL, TEXT, SAMPLE, SAMPLE),
    st.builds(Mark, TEXT, SAMPLE),
    st.builds(ClockPoint, SAMPLE, SAMPLE),
)
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | TEXT | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


def rows_of(records):
    return [(seq, 1, *to_row(record)) for seq, record in enumerate([make_run(), *records], 1)]


@given(st.lists(st.tuples(st.binary(), FRAMES), max_size=4), st.integers(1, 700))
def test_frames_are_found_among_noise_however_the_bytes_are_split(parts, size):
    data, reader = b"".join(noise + frame.encode() for noise, frame in parts), FrameReader()
    found = [f for at in range(0, len(data), size) for f in reader.feed(data[at : at + size])]
    assert found == [frame for _, frame in parts]


def test_no_changed_byte_gives_a_different_frame():
    frame = Frame(VERSION, True, 1, 7, 8, 9, b"\0payload")
    data = frame.encode()
    for at in range(len(data)):
        for value in range(256):
            assert FrameReader().feed(data[:at] + bytes([value]) + data[at + 1 :]) in ([], [frame])


def test_noise_prompts_and_oversized_frames_cost_bounded_memory(rig):
    rig.record(10)
    oversized = Frame(VERSION, False, 1, 1, payload=b"x" * 513).encode()
    assert FrameReader().feed(oversized) == []
    junk = [random.Random(0).randbytes(2**16), b"\r\nraspberrypi login: " * 3000, oversized * 100]
    tracemalloc.start()
    answers = {rig.server.exchange(data, 0) for data in junk for _ in range(60)}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (answers, peak < 2**20) == ({b""}, True)
    assert rig.sync().records == 11


def test_well_formed_nonsense_does_not_upset_the_belt(rig):
    @given(st.lists(FRAMES, max_size=12))
    def send(frames):
        rig.server.exchange(b"".join(frame.encode() for frame in frames), 0)

    send()
    rig.record(10)
    assert rig.sync().records == 11


@given(st.integers(), st.sampled_from([0, 0.1, 0.5]))
def test_the_stream_delivers_in_order_and_resends_only_what_was_lost(seed, loss):
    rng, sent, got, data_frames = random.Random(seed), 0, b"", 0
    content = rng.randbytes(80 * 512)
    belt, station = (Stream(1, on_belt=side, now_s=0) for side in (True, False))
    belt.write(content)
    for now_s in range(200):
        for frame in FrameReader().feed(belt.outgoing(now_s)):
            sent += frame.kind == 1
            if rng.random() >= loss:
                data_frames += frame.kind == 1
                got += station.receive(frame, now_s)
        for frame in FrameReader().feed(station.outgoing(now_s)):
            if rng.random() >= loss:
                belt.receive(frame, now_s)
    assert (got, data_frames) == (content, 80)
    assert loss or sent == 80


@given(st.lists(RECORDS, max_size=20))
def test_a_batch_gives_back_its_rows(records):
    rows = rows_of(records)
    assert batches.unpack_rows(batches.pack(rows), 0, len(rows)) == rows


@settings(max_examples=150)
@given(st.data())
def test_a_batch_with_any_column_changed_is_refused_or_well_formed(data):
    tables = batches.pack(rows_of(make_records(3))).tables
    table = tables[data.draw(st.sampled_from(sorted(tables)))]
    values = ANYTHING | st.lists(ANYTHING, min_size=1, max_size=2)
    table[data.draw(st.sampled_from([*table, "other"]))] = data.draw(
        st.binary() | values.map(lambda value: zlib.compress(msgpack.packb(value)))
    )
    with suppress(BadMessage):
        rows = batches.unpack_rows(messages.Batch(tables=tables), 0, 4)
        assert [len(row) for row in rows] == [15] * 4


def test_a_batch_cannot_unpack_beyond_its_limit():
    bomb = messages.Batch(tables={"run": {"detail": zlib.compress(bytes(40 * 2**20), 1)}})
    with pytest.raises(BadMessage, match="too large"):
        batches.unpack_rows(bomb, 0, 1)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\xc1",
        b"\x91" * 5000,  # deep nesting
        b"\xdd\xff\xff\xff\xff",  # a list that claims four thousand million items
        b"\x81\x90\x00",  # a list as a key
        b"\x81\xa4type\x90",
        b"\x81\xa4type\xa1\xff",
        b"\xd6\xff\0\0\0\0",  # an extension type
        b"\x80\x80",
    ],
)
def test_known_hard_messages_are_refused(data):
    for parse in messages.parse_request, messages.parse_reply:
        with pytest.raises(BadMessage):
            parse(data)


def test_the_belt_answers_every_request_however_odd(rig):
    rig.record(5)
    log_id = rig.ask(messages.GetStatus(), messages.Status).log_id
    kinds = messages.Request.__args__
    value = ANYTHING | st.integers(0, 9) | st.sampled_from([log_id, "0" * 64, "../x"])

    @settings(max_examples=150)
    @given(st.sampled_from(kinds), st.data())
    def ask(kind, data):
        fields = {name: data.draw(value) for name in kind.model_fields}
        request = msgpack.packb(fields | {"type": kind.model_fields["type"].default})
        assert messages.parse_reply(rig.handler(request))

    ask()
