from edge_runtime import clock


def test_a_clock_that_was_added_to_a_pi_5_is_read_before_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(clock, "RTC_CLASS", tmp_path)
    assert clock.battery_clock_s() is None
    for device, name, count in ("rtc0", "rpi-rtc soc:rpi_rtc", 31), ("rtc1", "rtc-ds1307", 9000):
        (tmp_path / device).mkdir()
        (tmp_path / device / "name").write_text(f"{name}\n")
        (tmp_path / device / "since_epoch").write_text(f"{count}\n")
        assert clock.battery_clock_s() == count
    (tmp_path / "rtc1/since_epoch").unlink()  # Another clock must not stand in for a failed one.
    assert clock.battery_clock_s() is None
