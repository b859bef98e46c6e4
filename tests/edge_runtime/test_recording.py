import gc
import os
import signal
import struct
import traceback

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.errors import SomasoundError
from edge_runtime.sources.folders import find_recordings
from edge_runtime.sources.pcm import SAMPLE_BYTES
from edge_runtime.sources.recording import ArrayRecording, FileRecording, RawFormat

AUDIO = np.random.default_rng(0).uniform(-0.9, 0.9, (20_001, 3)).astype(np.float32)


def read(path, raw=None):
    return np.concatenate(list(FileRecording(path, raw).blocks()))


@pytest.mark.parametrize(
    ("container", "subtype"),
    [
        *[("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT")],
        ("WAVEX", "PCM_24"),
        ("RF64", "PCM_16"),
        ("FLAC", "PCM_24"),
        ("AIFF", "PCM_24"),
    ],
)
def test_each_format_gives_the_samples(tmp_path, container, subtype):
    path = tmp_path / "sound"
    soundfile.write(path, AUDIO, 8000, subtype, format=container)
    np.testing.assert_allclose(read(path), AUDIO, atol=1e-4)


@pytest.mark.parametrize("endian", ["LITTLE", "BIG"])
@pytest.mark.parametrize("subtype", SAMPLE_BYTES)
def test_our_decoding_is_exactly_libsndfiles(tmp_path, subtype, endian):
    path = tmp_path / "sound.wav"
    soundfile.write(path, np.vstack([AUDIO, [-1, 1, 0]]), 8000, subtype, endian)
    np.testing.assert_array_equal(read(path), soundfile.read(path, dtype="float32")[0])


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg"])
def test_blocks_may_start_at_any_second(tmp_path, name):
    soundfile.write(tmp_path / name, AUDIO, 8000)
    recording, whole = FileRecording(tmp_path / name), read(tmp_path / name)
    np.testing.assert_array_equal(np.concatenate(list(recording.blocks(1))), whole[8000:])
    assert not list(recording.blocks(3))


def test_a_file_that_shrinks_after_it_was_opened_is_reported(tmp_path):
    soundfile.write(tmp_path / "a.wav", AUDIO, 8000)
    recording = FileRecording(tmp_path / "a.wav")
    os.truncate(tmp_path / "a.wav", 60_000)
    with pytest.raises(SomasoundError, match="cut short"):
        list(recording.blocks())


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("declared_bytes", [0, 9000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_wav_with_an_unfinished_header_is_read_to_its_end(tmp_path, container, declared_bytes):
    path = tmp_path / "died.wav"
    soundfile.write(path, AUDIO[:20_000], 8000, "PCM_24", format=container)
    content = bytearray(path.read_bytes())
    data = content.index(b"data")
    if container == "RF64":
        struct.pack_into("<QQQ", content, content.index(b"ds64") + 8, 0, declared_bytes, 0)
    else:
        struct.pack_into("<I", content, 4, min(data + declared_bytes, 0xFFFFFFFF))
        struct.pack_into("<I", content, data + 4, declared_bytes)
    path.write_bytes(content[:-4])  # The last frame was cut short too.
    np.testing.assert_allclose(read(path), AUDIO[:19_999], atol=1e-6)
    assert FileRecording(path).duration_s == 19_999 / 8000


@pytest.mark.parametrize(
    "trailer", [b"cue \x04\0\0\0\0\0\0\0", b"TAG" + bytes(125), b"LIST\xff\0\0\0INFO cut short"]
)
def test_tags_after_the_sound_are_not_read_as_sound(tmp_path, trailer):
    path = tmp_path / "tagged.wav"
    soundfile.write(path, AUDIO, 8000, "PCM_24")
    path.write_bytes(path.read_bytes() + trailer)
    assert len(read(path)) == len(AUDIO)


def test_the_room_kept_for_an_rf64_header_says_nothing_of_a_plain_wav(tmp_path):
    path = tmp_path / "short.wav"
    soundfile.write(path, AUDIO, 8000, "PCM_16")
    content = path.read_bytes()
    reserved = b"ds64\x1c\0\0\0" + bytes(28)
    path.write_bytes(content[:12] + reserved + content[12:] + b"LIST\x04\0\0\0INFO")
    assert len(read(path)) == len(AUDIO)


def test_a_raw_dump_needs_its_channel_count(tmp_path):
    path = tmp_path / "dump.raw"
    (AUDIO * 2**15).astype("<i2").tofile(path)
    with pytest.raises(SomasoundError, match="--raw-channels"):
        FileRecording(path)
    np.testing.assert_allclose(read(path, RawFormat(3, 8000, "s16_le")), AUDIO, atol=1e-4)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("time,label\n" * 50), "no sound file"),
        (lambda path: soundfile.write(path, AUDIO[:0], 8000), "no samples"),
        (lambda path: soundfile.write(path, np.zeros((10, 9)), 8000), "9 channels"),
        (lambda path: soundfile.write(path, AUDIO, 1000), "1000 Hz"),
        (lambda path: soundfile.write(path, [0] * 4000 + [np.nan], 8000, "FLOAT"), "NaN.*0.500 s"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, write, cause):
    write(tmp_path / "bad.wav")
    with pytest.raises(SomasoundError, match=f"bad.wav: .*{cause}"):
        read(tmp_path / "bad.wav")


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg"])
@given(damage=st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255)), max_size=6))
def test_a_damaged_header_gives_finite_sound_or_a_clear_error(tmp_path_factory, suffix, damage):
    path = tmp_path_factory.getbasetemp() / f"damaged.{suffix}"
    soundfile.write(path, AUDIO[:2000], 8000)
    content = bytearray(path.read_bytes())
    for position, value in damage:
        content[position] = value
    path.write_bytes(content)
    try:
        assert np.isfinite(read(path)).all()
    except SomasoundError as error:
        assert str(error).startswith(str(path))


def test_a_truncated_flac_is_reported(tmp_path):
    path = tmp_path / "cut.flac"
    soundfile.write(path, AUDIO, 8000)
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(SomasoundError, match="corrupt"):
        read(path)


def test_integer_arrays_are_scaled_by_their_type():
    (block,) = ArrayRecording(np.array([-32768, 16384], np.int16), 8000).blocks()
    assert block.tolist() == [[-1], [0.5]]


def test_an_array_with_channels_first_is_told_how_to_turn():
    with pytest.raises(SomasoundError, match=r"give audio\.T"):
        ArrayRecording(AUDIO.T, 8000)


def test_an_original_beside_its_converted_copy_is_passed_over(tmp_path, capsys):
    for name in ("a.aif", "b.AIFF", "b.wav", "c.m4a", "c.flac"):
        (tmp_path / name).touch()
    wanted = [f"{tmp_path}/{name}" for name in ("a.aif", "b.wav", "c.flac")]
    assert find_recordings([tmp_path]) == wanted
    assert "left out 2 sound file(s)" in capsys.readouterr().err


def test_folders_expand_to_sound_files_under_the_path_as_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "day" / "late").mkdir(parents=True)
    for name in ("b.WAV", "late/a.flac", "notes.txt", "._b.WAV"):
        (tmp_path / "day" / name).touch()
    assert find_recordings(["./day"]) == ["./day/b.WAV", "./day/late/a.flac"]


def test_linked_folders_are_searched_once_and_other_formats_are_named(tmp_path, capsys):
    for name in ("day/a.wav", "day/field.w4v", "disk/b.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "day/more").symlink_to(tmp_path / "disk")
    (tmp_path / "day/loop").symlink_to(tmp_path / "day")
    found = find_recordings([tmp_path / "day"])
    assert found == [f"{tmp_path}/day/a.wav", f"{tmp_path}/day/more/b.wav"]
    assert "field.w4v" in capsys.readouterr().err


def test_a_flac_of_unknown_length_is_read_to_its_end(tmp_path):
    path = tmp_path / "piped.flac"
    soundfile.write(path, AUDIO, 8000)
    content = bytearray(path.read_bytes())
    content[22:42] = bytes(20)  # The count of samples and their checksum
    path.write_bytes(content)
    np.testing.assert_allclose(read(path), AUDIO, atol=1e-4)
    assert FileRecording(path).duration_s == len(AUDIO) / 8000


def test_a_flac_that_ends_between_two_frames_is_reported(tmp_path):
    path = tmp_path / "cut.flac"
    soundfile.write(path, AUDIO, 8000)
    content = bytearray(path.read_bytes())
    struct.pack_into(">I", content, 22, 2 * len(AUDIO))
    path.write_bytes(content)
    with pytest.raises(SomasoundError, match="cut short"):
        read(path)


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_an_ogg_never_loses_sound_silently_but_may_end_early(tmp_path, subtype):
    path = tmp_path / "sound.ogg"
    streams = []
    for _ in range(2):
        soundfile.write(path, np.tile(AUDIO, (6, 1)), 8000, subtype)
        streams.append(path.read_bytes())
    whole, content = read(path), streams[1]
    np.testing.assert_array_equal(whole, soundfile.read(path, dtype="float32")[0])
    half = len(content) // 2

    path.write_bytes(content[:half])
    start = read(path)
    assert 0 < len(start) == round(FileRecording(path).duration_s * 8000)
    np.testing.assert_array_equal(start, whole[: len(start)])
    path.write_bytes(content[:half] + bytes(99) + content[half + 99 :])
    with pytest.raises(SomasoundError, match="sound is missing"):
        read(path)
    path.write_bytes(b"".join(streams))
    assert len(read(path)) == pytest.approx(
        2 * len(whole) * FileRecording(path).rate_hz / 8000, 0.01
    )


@pytest.mark.parametrize("name", ["died.wav", "dump.raw"])
def test_ctrl_c_is_never_taken_for_the_end_of_a_file(tmp_path, name):
    path = tmp_path / name
    soundfile.write(path, AUDIO, 8000, format="WAV")
    content = path.read_bytes()
    path.write_bytes(content[:40] + bytes(4) + content[44:] * 10)
    recording = FileRecording(path, RawFormat(3))

    def interrupt(_, frame):
        # Python drops any exception in a finalizer, whatever the reader does.
        if all(each.f_code.co_name != "__del__" for each, _ in traceback.walk_stack(frame)):
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)

    gc.collect()  # Other tests leave objects with finalizers too.
    before = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        for _ in range(10):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
                for _ in range(500):
                    list(recording.blocks())
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "pipe.wav")
    with pytest.raises(SomasoundError, match="save it as a file"):
        FileRecording(tmp_path / "pipe.wav")
