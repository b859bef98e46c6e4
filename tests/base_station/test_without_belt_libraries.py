"""A station on a computer that can run no model, capture no sound and drive no pin."""

import json
import subprocess
import sys

from tests.firmware_bridge.cards import fresh_card
from tests.firmware_bridge.processes import running
from tests.firmware_bridge.rig import Rig

STATION = """
import json, sys
sys.modules.update(dict.fromkeys(["ai_edge_litert", "sounddevice", "gpiod"]))
from firmware_bridge.provision import prepare
from somasound import cli
prepare.wheels = prepare.system_packages = lambda *_: {}
statuses = []
for arguments in json.loads(sys.argv[1]):
    sys.argv[1:] = arguments
    try:
        cli.main()
    except SystemExit as end:
        statuses.append(end.code or 0)
print(json.dumps(statuses))
"""


def test_everything_but_running_a_model_works(tmp_path):
    rig, card = Rig(tmp_path), fresh_card(tmp_path)
    rig.store.db.close()
    rig.record(30)
    with running("belt", "serve", "--state", rig.belt.path) as belt:
        link = ["--port", belt.stdout.readline().strip()]
        provision = ["belt", "provision", card, "--board", "pi5", "--downloads", tmp_path]
        at_station = [
            ["sync", *link],
            ["belt", "status", *link],
            ["belt", "update", "two-mics", *link],
            ["report", "--out", tmp_path / "report.html"],
            ["export", "--out", tmp_path / "events.csv"],
            provision,
            provision,
        ]
        commands = [[*each, "--station", rig.station] for each in at_station]
        commands.append(["belt", "run", "--state", tmp_path / "here", "--config", "two-mics"])
        script = [sys.executable, "-c", STATION, json.dumps(commands, default=str)]
        result = subprocess.run(script, capture_output=True, text=True, check=True)
    *statuses, refusal = json.loads(result.stdout.splitlines()[-1])
    assert statuses == [0] * len(at_station), result.stderr
    assert "needs LiteRT" in refusal
