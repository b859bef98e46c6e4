import pytest

from base_station.store.reading import reading
from base_station.store.store import Store
from base_station.store.timing import Anchor
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Event, Run, to_row


def run(wearer, boot_id="boot", recording=None):
    return Run(
        boot_id=boot_id,
        monotonic_start_ns=5 * 10**9,
        wearer=wearer,
        sites=("stomach",),
        tasks=(("bowel",),),
        models={},
        recording=recording,
    )


def event(start, kind="bowel"):
    return Event(1, kind, start, start + 480, 0.9, -40, 300, "abc")


def rows(first_seq, *records):
    return [(first_seq + i, first_seq, *to_row(record)) for i, record in enumerate(records)]


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store.db") as store:
        yield store


def test_a_batch_sent_twice_is_stored_once(store):
    batch = rows(1, run("ann"), event(0), event(48_000))
    assert [store.add("belt", "log", batch) for _ in range(2)] == [3, 0]
    assert store.committed_seq("belt", "log") == 3
    assert store.committed_seq("other belt", "log") == 0


def test_anchors_date_live_runs_but_not_replays(store):
    store.add("belt", "log", rows(1, run("ann"), event(0)) + rows(3, run("ann", recording="a.wav")))
    store.add_anchor("belt", Anchor("boot", 65 * 10**9, 1_800_000_060 * 10**9, 10**6))
    assert [found.timing.start_utc_s for found in store.runs("ann")] == [1_800_000_000, None]


def test_a_log_that_comes_from_the_desk_and_from_its_belt_counts_once(store):
    batch = rows(1, run("ann"), event(0), event(48_000))
    assert [store.add("desk", "log", batch[:2]), store.add("belt", "log", batch)] == [2, 1]
    store.add_anchor("belt", Anchor("boot", 5 * 10**9, 1_800_000_000 * 10**9, 10**6))
    assert [found.timing.start_utc_s for found in store.runs()] == [1_800_000_000]


def test_records_without_their_run_are_refused_whole(store):
    with pytest.raises(SomasoundError, match="run 7"):
        store.add("belt", "log", rows(1, run("ann")) + rows(7, event(0)))
    assert store.runs() == []


def test_a_deleted_wearer_leaves_no_bytes_and_stays_deleted(store):
    anns = rows(1, run("ann"), *[event(i, "telltale") for i in range(2000)])
    store.add("belt", "log", anns[:1000] + rows(5000, run("bob"), event(0)))
    assert store.delete_wearer("ann") == 1
    assert store.add("belt", "log", anns[1000:]) == store.add("belt 2", "log 2", anns) == 0
    assert store.wearers() == ["bob"]
    assert not any(b"telltale" in path.read_bytes() for path in store.path.parent.iterdir())


def test_a_backup_that_is_put_back_brings_no_deleted_wearer_with_it(tmp_path):
    with Store(path := tmp_path / "store.db") as store:
        store.add("belt", "log", rows(1, run("ann"), event(0, "telltale")) + rows(3, run("bob")))
    backup = path.read_bytes()
    with Store(path) as store:
        store.delete_wearer("ann")
    path.write_bytes(backup)
    with reading(tmp_path) as store:
        assert (store.wearers(), store.deleted_wearers()) == (["bob"], ["ann"])
    assert b"telltale" not in path.read_bytes()


def test_an_event_log_reads_as_a_store(tmp_path):
    with EventLog(tmp_path / "log.db") as log:
        log.append(log.start_run(run("ann")), [event(960)])
    with reading(tmp_path / "log.db") as store:
        assert [(found.run.wearer, found.end_sample) for found in store.runs()] == [("ann", 1440)]


def test_a_file_that_is_replayed_again_counts_once_for_each_task(store):
    def replay(name, digest, samples, task="bowel"):
        changes = {"recording_sha256": digest, "tasks": ((task,),)}
        played = run("", recording=name).model_copy(update=changes)
        store.add(
            "desk", "log", rows(store.committed_seq("desk", "log") + 1, played, event(samples))
        )

    replay("a.wav", None, 9000)  # by release 0.2.0
    replay("a.wav", "a", 9000)
    replay("./a.wav", "a", 9000)
    replay("a.wav", "a", 100)  # broken off
    replay("a.wav", "a", 9000, "heart")
    replay("a.wav", "recorded anew", 9000)
    assert [each.seq for each in store.runs()] == [5, 9, 11]
