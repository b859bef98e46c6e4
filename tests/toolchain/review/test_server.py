"""The real command: whom it lets in, what it says to mistakes, and a kill."""

import signal
import socket

import pytest

from tests.toolchain.review.rig import Served, unlabelled

EVENT = {"sound": 0, "channel": 1, "onset_s": 2, "offset_s": 2.5, "kind": "bowel"}


@pytest.fixture(scope="module")
def served(tmp_path_factory, keen):
    with Served(unlabelled(tmp_path_factory.mktemp("day") / "a.wav"), "--model", keen) as served:
        yield served


def test_only_the_printed_link_from_its_own_page_is_answered(served):
    api = f"{served.prefix}api/setup"
    assert served.link.startswith("http://127.0.0.1:")
    assert served.request("POST", api, Origin=f"http://127.0.0.1:{served.port}")[0] == 200
    for path, headers in (
        ("/api/setup", {}),
        (f"{served.prefix[:-2]}/api/setup", {}),
        ("/%C3%A9/api/setup", {}),
        (api, {"Origin": "http://example.org"}),
        (api, {"Origin": "http://127.0.0.1:1"}),
        (api, {"Origin": "null"}),
        (api, {"Host": f"example.org:{served.port}"}),
    ):
        assert served.request("POST", path, **headers)[0] == 403, (path, headers)
    assert served.request("POST", api, **{"Content-Length": str(2**21)})[0] == 413


def test_no_file_is_served_but_the_page(served):
    assert served.request("GET", f"{served.prefix}main.js")[0] == 200
    for name in ("../server.py", "%2e%2e/server.py", "a.wav"):
        assert served.request("GET", served.prefix + name)[0] == 404


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"sound": 1}, "no recording 1"),
        ({"channel": 2}, "no channel 2"),
        ({"offset_s": 21}, "runs from 0 to 20"),
        ({"onset_s": "NaN"}, "onset_s"),
        ({"kind": "reviewed"}, "cannot name a sound"),
    ],
)
def test_a_label_that_could_not_be_imported_is_refused(served, changed, cause):
    assert cause in served.ask("decide", **EVENT | changed, decision="accept")["error"]


def test_a_label_outlives_a_kill_and_ctrl_c_ends_quietly(tmp_path, keen):
    with Served(unlabelled(tmp_path / "a.wav"), "--model", keen) as served:
        served.ask("decide", **EVENT, decision="accept")
        served.process.kill()
    with Served(tmp_path, "--model", keen) as served:
        served.wait_for_detection()
        assert served.ask("figures", min_score=0.5, min_prominence_db=0)["decided"] == 1
        served.process.send_signal(signal.SIGINT)
        assert served.process.wait() == 0


def test_mistakes_on_the_command_line_get_one_line(tmp_path, somasound):
    path = unlabelled(tmp_path / "a.wav")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in (
            ((path, "--port", taken.getsockname()[1]), "leave out --port"),
            ((tmp_path / "none",), "No such file"),
            ((path, "--channels", "3"), "has 1 channel"),
        ):
            said = somasound("review", *arguments, check=False, timeout=120).stderr
            assert cause in said and said.count("\n") == 1
