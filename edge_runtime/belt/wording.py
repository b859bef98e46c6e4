"""A belt's health and errors in plain words."""

from collections.abc import Sequence
from datetime import timedelta

from edge_runtime.belt.health import Health
from edge_runtime.belt.recent_errors import RecentError

_STATES = {
    "listening": "The belt is listening.",
    "starting": "The belt is starting.",
    "stopped": "The belt is not listening: its program is not running. See: somasound belt errors",
    "paused": "The belt is paused. Hold the button for 2 seconds to listen again.",
    "no_device": "The belt is not listening: it cannot reach its microphones.",
    "overrun": "The belt has just missed a moment of sound.",
    "overloaded": "The belt cannot keep up, and skips some sound.",
    "storage_full": "The belt cannot store what it hears.",
    "bad_setup": "The belt cannot use its new settings, and goes on with the old ones.",
}
CHANNEL_ADVICE = {
    "dead": "gives no signal. Check that the shirt is plugged in.",
    "stuck": "gives no signal. Check its cable.",
    "clipped": "is overloaded. Make sure that nothing presses or rubs on it.",
    "off_skin": "seems to be off the skin. Pull the shirt snug.",
    "repeating": "repeats itself. Switch the box off and on, then check its cable.",
    "too_noisy": "hears too much noise. Move somewhere quieter.",
}
_GAPS = {
    "overrun": "missed a moment of sound",
    "overloaded": "skipped sound to catch up",
    "no_device": "lost its microphones",
}


def describe_health(health: Health) -> list[str]:
    lines = [_STATES.get(health.state, f"The belt is not listening: {health.state}.")]
    if health.problem:
        lines.append(f"Problem: {health.problem}.")
    if health.panel_problem:
        lines.append(f"Problem: {health.panel_problem}.")
    if health.emulated:
        lines.append("A recording stands in for its microphones.")
    if health.saving_audio:
        lines.append("It is saving audio right now.")
    for channel, fault in sorted(health.faulty_channels.items()):
        lines.append(f"Microphone {channel} {CHANNEL_ADVICE.get(fault, fault)}")
    for reason, what in _GAPS.items():
        if times := health.gaps.get(reason):
            lines.append(f"Since it started, it has {what} {times} time{'s' if times > 1 else ''}.")
    if health.corrupt_logs:
        lines.append(f"Damaged logs set aside: {health.corrupt_logs}. Tell the study team.")
    if health.battery_percent is not None:
        charge = health.battery_percent, health.battery_charging, health.battery_hours
        lines.append(f"Battery: {describe_battery(*charge)}.")
    return [
        *lines,
        f"Wearer: {health.wearer or 'none yet'}.",
        f"Records waiting for the base station: {health.backlog_records:,}.",
        f"The log takes {health.log_bytes / 1e6:,.1f} MB,"
        f" and {health.free_bytes / 1e6:,.0f} MB are free.",
    ]


def describe_battery(percent: int, charging: bool, hours: float | None) -> str:
    charge = f"{percent}% on the charger" if charging else f"{percent}%"
    if hours is None:
        return f"{charge}, not yet run down far enough to tell how long a charge lasts"
    return f"{charge}, a full charge lasts about {hours:g} h"


def describe_errors(errors: Sequence[RecentError], boot_id: str) -> list[str]:
    """A belt has no calendar, so an error's time is told from the start of its boot."""
    lines = []
    for error in errors:
        boot = "this boot" if error.boot_id == boot_id else "an earlier boot"
        when = f"{timedelta(seconds=error.uptime_s)} into {boot}"
        if error.times > 1:
            when = f"{error.times:,} times, last {when}"
        lines.append(f"{error.program} ({when}): {error.message}")
        lines += [f"    {line}" for line in error.traceback.splitlines()]
    return lines or ["The belt has noted no errors."]
