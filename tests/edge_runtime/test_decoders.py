"""What phones, browsers and field recorders write. A click must stay at its true time."""

import os
import struct
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile

from edge_runtime.errors import SomasoundError
from edge_runtime.sources.folders import find_recordings
from edge_runtime.sources.recording import FileRecording, RawFormat

RATE_HZ = 16_000
CLICKS_S = [1, 3, 5]
JOINED_S = [1, 3, 5, 7, 9, 11]
ID3_TAG = b"ID3\3\0\0\0\0\1\1" + bytes(129)
VORBIS = {"layout": "stereo", "strict": "experimental"}


def clicks(rate_hz=RATE_HZ):
    """Six seconds, of which the first three are noisier."""
    sound = np.random.default_rng(0).normal(0, 0.001, 6 * rate_hz).astype(np.float32)
    sound[: 3 * rate_hz] *= 10
    for time_s in CLICKS_S:
        sound[time_s * rate_hz :][: rate_hz // 100] += 0.5 * np.sin(np.arange(rate_hz // 100) / 4)
    return sound


def encode(path, codec, rate_hz=RATE_HZ, pause_s=0, tracks=1, layout="mono", **options):
    """The recorder pauses after two seconds."""
    with av.open(path, "w", options=options) as container:
        streams = [container.add_stream(codec, rate_hz, layout=layout) for _ in range(tracks)]
        for stream in streams:
            channels = av.AudioLayout(layout).nb_channels
            for second, sound in enumerate(clicks(rate_hz).reshape(6, -1)):
                frame = av.AudioFrame.from_ndarray(sound.repeat(channels)[None], "flt", layout)
                frame.sample_rate, frame.time_base = rate_hz, Fraction(1, rate_hz)
                frame.pts = second * rate_hz
                for packet in stream.encode(frame):
                    if packet.pts * packet.time_base > 2:
                        packet.pts = packet.dts = packet.pts + int(pause_s / packet.time_base)
                    container.mux(packet)
            for packet in stream.encode():
                packet.pts = packet.dts = packet.pts + int(pause_s / packet.time_base)
                container.mux(packet)
    return path


def clicks_in(path, start_s=0, raw=None):
    recording = FileRecording(path, raw)
    blocks = list(recording.blocks(start_s))
    assert {len(block) for block in blocks[:-1]} == {recording.rate_hz}
    sound = np.concatenate(blocks)[:, -1]
    loud_s = np.flatnonzero(np.abs(sound - np.median(sound)) > 0.25) / recording.rate_hz + start_s
    return loud_s[np.diff(loud_s, prepend=-1) > 0.1].tolist()


def wav(samples, bits, frame_bytes, more=b""):
    def chunk(name, body):
        return name + struct.pack("<I", len(body)) + body

    layout = struct.pack("<HHIIHH", 1, 1, RATE_HZ, RATE_HZ * frame_bytes, frame_bytes, bits)
    comment = chunk(b"LIST", more) if more else b""
    return chunk(b"RIFF", b"WAVE" + chunk(b"fmt ", layout) + comment + chunk(b"data", samples))


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("memo.m4a", "aac", {}),
        ("shirt.m4a", "aac", {"layout": "7.1"}),
        ("lossless.m4a", "alac", {"layout": "stereo"}),
        ("video.mp4", "aac", {"movflags": "faststart"}),
        ("take.webm", "libopus", {"live": "1"}),
        ("take.w64", "pcm_s24le", {}),
        ("take.caf", "pcm_s16be", {}),
        ("take.aifc", "pcm_s16le", {}),
        ("take.au", "pcm_mulaw", {}),
        ("flac.oga", "flac", {}),
    ],
)
def test_what_people_record_is_found_and_plays_at_true_times(tmp_path, name, codec, options):
    path = encode(tmp_path / name, codec, **options)
    assert find_recordings([tmp_path]) == [str(path)]
    assert clicks_in(path) == pytest.approx(CLICKS_S, abs=0.003)
    assert clicks_in(path, start_s=4) == pytest.approx(CLICKS_S[2:], abs=0.003)
    assert FileRecording(path).duration_s == pytest.approx(6, abs=0.1)
    assert clicks_in(path.rename(tmp_path / "a: misnamed.wav")) == pytest.approx(
        CLICKS_S, abs=0.003
    )


@pytest.mark.parametrize("length_frame", ["0", "1"])
def test_an_mp3_is_read_to_its_end(tmp_path, length_frame):
    path = encode(tmp_path / "a.mp3", "libmp3lame", 44_100, write_xing=length_frame)
    found = clicks_in(path)
    assert found == pytest.approx(CLICKS_S, abs=0.03)  # It does not state its encoder's delay.
    assert clicks_in(path, start_s=4) == pytest.approx(found[2:])


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp3", "libmp3lame"),
        ("a.aac", "aac"),
        ("a.opus", "libopus"),
        ("a.wav", "pcm_s16le"),
        ("a.aiff", "pcm_s24be"),
    ],
)
def test_files_joined_end_to_end_play_one_after_the_other(tmp_path, name, codec):
    path = encode(tmp_path / name, codec, 48_000)
    path.write_bytes(path.read_bytes() + encode(tmp_path / f"b{name}", codec, 48_000).read_bytes())
    assert clicks_in(path) == pytest.approx(JOINED_S, abs=0.07)


def test_each_stream_of_an_ogg_chain_is_decoded_with_its_own_settings(tmp_path):
    for name, level in (("a.ogg", 0.6), ("b.ogg", 0.1)):
        soundfile.write(tmp_path / name, clicks(), RATE_HZ, compression_level=level)
    path = tmp_path / "a, then b.ogg"
    path.write_bytes((tmp_path / "a.ogg").read_bytes() + (tmp_path / "b.ogg").read_bytes())
    assert clicks_in(path) == pytest.approx(JOINED_S, abs=0.01)
    assert clicks_in(path, start_s=8) == pytest.approx(JOINED_S[4:], abs=0.01)


def test_a_chained_stream_may_be_cut_from_a_longer_one(tmp_path):
    path = encode(tmp_path / "a.ogg", "vorbis", output_ts_offset="100", **VORBIS)
    path.write_bytes(2 * path.read_bytes())
    assert clicks_in(path) == pytest.approx(JOINED_S, abs=0.1)


@pytest.mark.parametrize("between", [b"", ID3_TAG, bytes(6)])
@pytest.mark.parametrize("stated_bytes", [None, 0, 3000, 0xFFFFFFFF])
def test_a_joined_wav_is_found_whatever_lies_before_it(tmp_path, stated_bytes, between):
    path = tmp_path / "a.wav"
    soundfile.write(path, clicks(), RATE_HZ, "PCM_24")  # A header's 44 bytes are no whole samples.
    whole = path.read_bytes()
    first = bytearray(whole)
    if stated_bytes is not None:
        struct.pack_into("<I", first, 40, stated_bytes)
    path.write_bytes(first + between + whole)
    found = np.concatenate(list(FileRecording(path).blocks()))[:, 0]
    np.testing.assert_allclose(found[-len(clicks()) :], clicks(), atol=1e-6)
    assert len(found) == pytest.approx(2 * len(clicks()), abs=len(between) / 3)


def test_a_join_after_a_long_unfinished_wav_mixes_up_no_channels(tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.zeros((RATE_HZ, 8)), RATE_HZ, "PCM_32")
    os.truncate(path, 44 + 40 * RATE_HZ * 32)
    soundfile.write(tmp_path / "b.wav", np.outer(clicks(), np.eye(8)[-1]), RATE_HZ, "PCM_32")
    with path.open("ab") as file:
        file.write((tmp_path / "b.wav").read_bytes())
    assert clicks_in(path, start_s=40) == pytest.approx([41, 43, 45], abs=0.001)


@pytest.mark.parametrize("as_chunk", [False, True])
def test_a_tag_that_was_put_at_a_stale_headers_end_loses_no_sound(tmp_path, as_chunk):
    samples = (clicks() * 2**15).astype("<i2").tobytes()
    tag = b"id3 " + struct.pack("<I", len(ID3_TAG)) + ID3_TAG + b"\0" if as_chunk else ID3_TAG
    stale = bytearray(wav(samples[:64_000], bits=16, frame_bytes=2))
    if as_chunk:
        struct.pack_into("<I", stale, 4, len(stale) + len(tag) - 8)
    (tmp_path / "a.wav").write_bytes(stale + tag + samples[64_000:])
    assert clicks_in(tmp_path / "a.wav") == pytest.approx(CLICKS_S, abs=0.001)


def test_samples_that_go_on_in_a_second_chunk_are_played(tmp_path):
    samples = (clicks() * 2**15).astype("<i2").tobytes()
    whole = wav(samples, bits=16, frame_bytes=2)
    (tmp_path / "a.wav").write_bytes(whole + whole[whole.index(b"data") :])
    assert clicks_in(tmp_path / "a.wav") == pytest.approx(JOINED_S, abs=0.001)


def test_fragmented_mp4_files_that_were_joined_are_refused(tmp_path):
    path = encode(tmp_path / "a.mp4", "aac", movflags="frag_keyframe+empty_moov")
    path.write_bytes(2 * path.read_bytes())
    with pytest.raises(SomasoundError, match="several MP4 files"):
        clicks_in(path)


@pytest.mark.parametrize(
    ("name", "codec", "rate_hz", "cause"),
    [
        ("a.flac", "flac", RATE_HZ, "more sound than its header says"),
        ("a.wav", "pcm_s16le", 8000, "different formats"),
        ("a.caf", "pcm_s16le", RATE_HZ, "true length"),
        ("a.m4a", "aac", RATE_HZ, "several MP4 files"),
        ("a.aac", "aac", 8000, "rate or channels change at 6"),
    ],
)
def test_a_join_that_cannot_be_played_is_refused(tmp_path, name, codec, rate_hz, cause):
    path = encode(tmp_path / name, codec)
    path.write_bytes(path.read_bytes() + encode(tmp_path / f"b{name}", codec, rate_hz).read_bytes())
    with pytest.raises(SomasoundError, match=f"{name}: .*{cause}"):
        clicks_in(path)


@pytest.mark.parametrize("name", ["a.webm", "a.mka"])
def test_a_pause_in_a_take_keeps_its_length(tmp_path, name):
    path = encode(tmp_path / name, "libopus", pause_s=2)
    assert clicks_in(path) == pytest.approx([1, 5, 7], abs=0.01)
    assert clicks_in(path, start_s=3) == pytest.approx([5, 7], abs=0.01)


@pytest.mark.parametrize(
    ("codec", "options", "pause_s"),
    [("libopus", {}, 2), ("libopus", {}, 0.2), ("vorbis", VORBIS, 2)],
)
def test_a_paused_ogg_is_refused_before_any_of_it_plays(tmp_path, codec, options, pause_s):
    path = encode(tmp_path / "a.ogg", codec, pause_s=pause_s, **options)
    with pytest.raises(SomasoundError, match=f"time stamps skip {pause_s:.1f} s"):
        next(FileRecording(path).blocks())


@pytest.mark.parametrize(("codec", "options"), [("libopus", {}), ("vorbis", VORBIS)])
def test_an_ogg_that_starts_late_and_breaks_off_has_no_pause(tmp_path, codec, options):
    path = encode(tmp_path / "a.ogg", codec, output_ts_offset="100", **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    assert clicks_in(path) == pytest.approx(CLICKS_S[:2], abs=0.1)


@pytest.mark.parametrize(
    ("container", "subtype", "name", "size"),
    [
        ("WAV", "PCM_16", b"data", "<I"),
        ("WAV", "IMA_ADPCM", b"data", "<I"),
        ("WAV", "MS_ADPCM", b"data", "<I"),
        ("WAV", "GSM610", b"data", "<I"),
        ("AIFF", "PCM_16", b"SSND", ">I"),
        ("W64", "PCM_24", b"\x4f\x8e\xdb\x8a", "<Q"),
    ],
)
@pytest.mark.parametrize(("stated_bytes", "tag"), [(0, b""), (4096, b""), (4096, ID3_TAG)])
def test_a_stale_header_loses_no_sound(tmp_path, container, subtype, name, size, stated_bytes, tag):
    path = tmp_path / "died"
    soundfile.write(path, clicks(8000), 8000, subtype, format=container)
    content = bytearray(path.read_bytes())
    struct.pack_into(size, content, content.rindex(name, 0, 200) + 4, stated_bytes)
    path.write_bytes(tag + content)
    assert clicks_in(path) == pytest.approx(CLICKS_S, abs=0.01)


@pytest.mark.parametrize("stated_bits", [24, 32])
@pytest.mark.parametrize("placing", ["low", "low with its sign", "high"])
def test_24_bits_in_four_bytes_are_found_at_either_end(tmp_path, placing, stated_bits):
    sound = clicks() - 0.05
    values = (sound * 2**23).astype("<i4")
    words = {"low": values & 0xFFFFFF, "low with its sign": values, "high": values << 8}[placing]
    (tmp_path / "a.wav").write_bytes(wav(words.tobytes(), stated_bits, frame_bytes=4))
    found = np.concatenate(list(FileRecording(tmp_path / "a.wav").blocks()))
    np.testing.assert_allclose(found[:, 0], sound, atol=1e-6)


def test_arecords_24_bits_may_come_from_a_16_bit_card(tmp_path):
    values = (clicks() * 2**15).astype("<i4")
    (tmp_path / "a.wav").write_bytes(wav((values << 8).tobytes(), bits=24, frame_bytes=4))
    found = np.concatenate(list(FileRecording(tmp_path / "a.wav").blocks()))
    np.testing.assert_array_equal(found[:, 0], values / 2**15)


@pytest.mark.parametrize(("background", "peak"), [(3e-4, 0.003), (1e-6, 0.5)])
def test_a_quiet_recording_in_32_bits_keeps_its_level(tmp_path, background, peak):
    sound = np.random.default_rng(0).normal(0, background, 6 * RATE_HZ)
    sound[-1] = peak
    soundfile.write(tmp_path / "a.wav", sound, RATE_HZ, "PCM_32")
    found = np.concatenate(list(FileRecording(tmp_path / "a.wav").blocks()))
    np.testing.assert_allclose(found[:, 0], sound, atol=1e-7)


@pytest.mark.parametrize("shift", [0, 8])
def test_an_extensible_header_may_also_have_its_24_bits_at_either_end(tmp_path, shift):
    path = tmp_path / "a.wav"
    words = (clicks() * 2**23).astype("<i4") << shift
    soundfile.write(path, words, RATE_HZ, "PCM_32", format="WAVEX")
    content = bytearray(path.read_bytes())
    struct.pack_into("<H", content, content.index(b"fmt ") + 26, 24)  # the bits in use
    path.write_bytes(content)
    assert clicks_in(path) == pytest.approx(CLICKS_S, abs=0.001)


def test_a_raw_dump_may_be_s24_le(tmp_path):
    ((clicks() * 2**23).astype("<i4") & 0xFFFFFF).tofile(tmp_path / "a.raw")
    found = clicks_in(tmp_path / "a.raw", raw=RawFormat(1, RATE_HZ, "S24_LE"))
    assert found == pytest.approx(CLICKS_S, abs=0.001)


def test_an_audiomoths_quiet_stretch_is_expanded(tmp_path):
    sound = (clicks() * 2**15).astype("<i2")
    start, blocks = 2 * 16_384 - 256, 0b101
    coded = np.array([1, -1, 1] + [-1] * 29 + [0] * 224, "<i2")
    samples = np.concatenate([sound[:start], coded, sound[start + blocks * 256 :]])
    comment = b"INFO Recorded by AudioMoth".ljust(460, b"\0")
    (tmp_path / "1T.WAV").write_bytes(wav(samples.tobytes(), 16, 2, comment))
    sound[start : start + blocks * 256] = 0
    recording = FileRecording(tmp_path / "1T.WAV")
    assert recording.duration_s == 6
    for start_s in (0, 2, 3):
        found = np.concatenate(list(recording.blocks(start_s)))
        np.testing.assert_array_equal(found[:, 0] * 2**15, sound[start_s * RATE_HZ :])


def without_a_page(ogg):
    pages = ogg.split(b"OggS")
    return b"OggS".join(pages[:-3] + pages[-2:])


def with_a_hole(content):
    half = len(content) // 2
    return content[:half] + bytes(3000) + content[half + 3000 :]


@pytest.mark.parametrize(
    ("name", "codec", "options", "damage", "cause"),
    [
        ("a.m4a", "aac", {}, lambda content: content[:9000], "unfinished"),
        ("a.m4a", "aac", {"movflags": "faststart"}, lambda content: content[:9000], "cut short"),
        ("a.mp3", "libmp3lame", {}, with_a_hole, "sound is missing"),
        ("a.aac", "aac", {}, with_a_hole, "sound is missing"),
        ("a.flac", "flac", {}, lambda content: ID3_TAG + content[:50_000], "corrupt"),
        ("a.opus", "libopus", {}, without_a_page, "sound is missing"),
        ("a.voc", "pcm_s16le", {}, lambda content: 2 * content, "several VOC files"),
        ("a.mkv", "flac", {"tracks": 2}, bytes, "2 sound tracks"),
    ],
)
def test_lost_sound_is_never_passed_over(tmp_path, name, codec, options, damage, cause):
    path = encode(tmp_path / name, codec, **options)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(SomasoundError, match=f"{name}: .*{cause}"):
        clicks_in(path)


def test_a_playlist_under_a_recordings_name_is_not_followed(tmp_path):
    encode(tmp_path / "other.mp3", "libmp3lame")
    (tmp_path / "a.mp3").write_text("ffconcat version 1.0\nfile other.mp3\n")
    with pytest.raises(SomasoundError, match="no sound file"):
        FileRecording(tmp_path / "a.mp3")


def test_wav_and_flac_need_no_ffmpeg(tmp_path):
    for name in ("a.wav", "a.flac"):
        soundfile.write(tmp_path / name, clicks(), RATE_HZ)
    script = (
        "import sys; from edge_runtime.sources.recording import FileRecording\n"
        "for name in sys.argv[1:]: list(FileRecording(name).blocks())\n"
        "assert 'av' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir()], check=True)
