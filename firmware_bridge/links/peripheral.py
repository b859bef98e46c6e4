"""The belt's end of Bluetooth LE: a GATT server in BlueZ that stays findable."""

import asyncio
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from dbus_fast import BusType, DBusError, Message, Variant
from dbus_fast.aio import MessageBus

from edge_runtime.errors import SomasoundError
from firmware_bridge.errors import LinkDropped
from firmware_bridge.links import bluez, gatt, serve_once
from firmware_bridge.pairing import BELT_CERTIFICATE, identity_of
from firmware_bridge.server import Server

_HANDSHAKE_LIMIT_S = 15  # to discover services and shake hands
_SECOND_HANDSHAKE_LIMIT_S = 5  # for a device that timed out lately
_REMEMBER_TIMEOUTS_S = 60
_IDLE_CHECK_S = 60  # in case BlueZ stops advertising without a signal
_CALL_LIMIT_S = 30
_ADVERTISING = "org.bluez.LEAdvertisingManager1"
_REGISTER = f"{_ADVERTISING}.RegisterAdvertisement"
_UNREGISTER = f"{_ADVERTISING}.UnregisterAdvertisement"
_LIST_OBJECTS = "org.freedesktop.DBus.ObjectManager.GetManagedObjects"
_SET_PROPERTY = "org.freedesktop.DBus.Properties.Set"
_TRIAL_ID = "00000000"
_SIGNALS = (
    "type='signal',sender='org.bluez',member='PropertiesChanged',arg0='org.bluez.Device1'",
    "type='signal',sender='org.bluez',member='PropertiesChanged',arg0='org.bluez.Adapter1'",
    "type='signal',sender='org.bluez',interface='org.freedesktop.DBus.ObjectManager'",
    "type='signal',member='NameOwnerChanged',arg0='org.bluez'",
)


def serve_bluetooth(keys: Path, new_server: Callable[[], Server]) -> None:
    """Raises when BlueZ or its adapter goes away. Calling it again starts afresh."""
    try:
        asyncio.run(_Peripheral(new_server).run(identity_of(keys / BELT_CERTIFICATE)))
    except (DBusError, OSError, EOFError) as error:
        cause = str(error) or "no answer"
        raise SomasoundError(f"{cause}; check `systemctl status bluetooth` and `rfkill`") from error


def try_advertising() -> str:
    """For the doctor: register an advertisement like the belt's, and withdraw it."""
    try:
        return asyncio.run(asyncio.wait_for(_try_advertising(), _CALL_LIMIT_S))
    except (DBusError, OSError, EOFError) as error:
        raise SomasoundError(
            f"BlueZ cannot advertise ({str(error) or 'no answer'}) on kernel {platform.release()};"
            " check `systemctl status bluetooth`, and that the kernel is not 6.18.34 or 6.12.93"
        ) from error


async def _try_advertising() -> str:
    bus = await MessageBus(bus_type=BusType.SYSTEM).connect()
    try:
        objects = await bluez.call(bus, "/", _LIST_OBJECTS)
        adapter = _choose_adapter(objects)
        powered = "org.bluez.Adapter1", "Powered", Variant("b", True)
        await bluez.call(bus, adapter, _SET_PROPERTY, "ssv", *powered)
        bus.export(bluez.ADVERTISEMENT, bluez.Advertisement(_TRIAL_ID))
        try:
            await bluez.call(bus, adapter, _REGISTER, "oa{sv}", bluez.ADVERTISEMENT, {})
        except DBusError:
            if _connected(objects, adapter):  # Not every adapter can advertise meanwhile.
                return "a device has found it and is connected"
            raise
        await bluez.call(bus, adapter, _UNREGISTER, "o", bluez.ADVERTISEMENT)
        return "it advertises"
    finally:
        bus.disconnect()


def _choose_adapter(objects: dict[str, Any]) -> str:
    adapters = [
        path
        for path, has in objects.items()
        if _ADVERTISING in has and path.endswith(gatt.chosen_adapter() or "")
    ]
    if not adapters:
        raise OSError("no Bluetooth LE adapter")
    return min(adapters)


def _connected(objects: dict[str, Any], adapter: str) -> set[str]:
    return {
        path
        for path, has in objects.items()
        if path.startswith(f"{adapter}/")
        and "org.bluez.Device1" in has
        and has["org.bluez.Device1"]["Connected"].value
    }


class _Connection(gatt.QueuedLink):
    """One connected device. Each has its own server, so none can disturb another's session."""

    def __init__(self, server: Server, from_belt: bluez.FromBelt) -> None:
        super().__init__()
        self.server, self._from_belt, self._loop = server, from_belt, asyncio.get_running_loop()
        self.mtu, self.trusted_s = gatt.MIN_MTU, time.monotonic()
        self.served = self._loop.run_in_executor(None, self._serve)

    def write(self, data: bytes) -> None:
        if data:
            self._loop.call_soon_threadsafe(self._from_belt.notify, data, self.mtu)

    def _serve(self) -> None:
        with suppress(LinkDropped):
            while True:
                serve_once(self, self.server)
                if self.server.has_station:
                    self.trusted_s = time.monotonic()


class _Peripheral:
    def __init__(self, new_server: Callable[[], Server]) -> None:
        self._new_server = new_server
        self._connections: dict[str, _Connection] = {}
        self._timed_out_s: dict[str, float] = {}
        self._just_left: set[str] = set()  # BlueZ's answer on its way may still list them.
        self._changed = asyncio.Event()
        self._adapter = ""
        self._must_advertise, self._must_restart = True, False

    async def run(self, belt_id: str) -> None:
        self._bus = await MessageBus(bus_type=BusType.SYSTEM).connect()
        try:
            self._from_belt = bluez.export(self._bus, belt_id, self._on_write)
            await self._start()
            while True:
                self._changed.clear()
                await self._check()
                with suppress(TimeoutError):
                    wait_s = 1 if self._connections else _IDLE_CHECK_S
                    await asyncio.wait_for(self._changed.wait(), wait_s)
        finally:
            for connection in self._connections.values():
                connection.hang_up()
            self._bus.disconnect()

    async def _start(self) -> None:
        self._bus.add_message_handler(self._on_message)
        for rule in _SIGNALS:
            daemon = "org.freedesktop.DBus"
            await self._bus.call(
                Message(
                    daemon, "/org/freedesktop/DBus", daemon, "AddMatch", signature="s", body=[rule]
                )
            )
        self._adapter = _choose_adapter(await self._objects())
        await self._set("Alias", Variant("s", "somasound"))  # The host's name may be a person's.
        await self._set("Pairable", Variant("b", False))
        await self._set("Powered", Variant("b", True))
        register = "org.bluez.GattManager1.RegisterApplication"
        await self._call(self._adapter, register, "oa{sv}", bluez.APPLICATION, {})

    async def _check(self) -> None:
        self._just_left.clear()
        objects = await self._objects()
        adapter = objects.get(self._adapter, {})
        if self._must_restart or _ADVERTISING not in adapter:
            raise OSError("BlueZ or its adapter went away")
        if not adapter["org.bluez.Adapter1"]["Powered"].value:
            raise OSError("the adapter was switched off")
        connected = _connected(objects, self._adapter) - self._just_left
        for path in self._connections.keys() - connected:
            self._connections.pop(path).hang_up()
        for path in connected:
            await self._enforce_handshake_limit(path, self._connection(path))
        if self._must_advertise or not adapter[_ADVERTISING]["ActiveInstances"].value:
            self._must_advertise = False
            await self._advertise()

    async def _enforce_handshake_limit(self, path: str, connection: _Connection) -> None:
        """Disconnect a device that has not shown the station's key in good time."""
        if connection.served.done():
            connection.served.result()
        now_s = time.monotonic()
        self._timed_out_s = {
            device: at_s
            for device, at_s in self._timed_out_s.items()
            if now_s - at_s < _REMEMBER_TIMEOUTS_S
        }
        again = path in self._timed_out_s
        limit_s = _SECOND_HANDSHAKE_LIMIT_S if again else _HANDSHAKE_LIMIT_S
        if not connection.server.has_station and now_s - connection.trusted_s > limit_s:
            self._timed_out_s.setdefault(path, now_s)
            with suppress(DBusError):  # It may have left already.
                await self._call(path, "org.bluez.Device1.Disconnect")

    async def _advertise(self) -> None:
        with suppress(DBusError):
            await self._call(self._adapter, _UNREGISTER, "o", bluez.ADVERTISEMENT)
        try:
            await self._call(self._adapter, _REGISTER, "oa{sv}", bluez.ADVERTISEMENT, {})
        except DBusError:
            if self._connections:
                return  # Not every adapter can advertise while it is connected.
            # Some adapters advertise again only after a power cycle, which the next start ends.
            await self._set("Powered", Variant("b", False))
            raise

    def _on_message(self, message: Message) -> None:
        match message.member, message.body:
            case "NameOwnerChanged", _:
                self._must_restart = True
            case "InterfacesRemoved", [self._adapter, _]:
                self._must_restart = True
            case "PropertiesChanged", [_, {"Connected": connected}, _]:
                self._must_advertise = True  # A connection ends advertising, at times for good.
                if not connected.value:
                    self._on_disconnect(message.path or "")
            case ("InterfacesAdded", _) | ("PropertiesChanged", [_, {"Powered": _}, _]):
                pass
            case _:
                return
        self._changed.set()

    def _on_disconnect(self, path: str) -> None:
        self._just_left.add(path)
        if connection := self._connections.pop(path, None):
            connection.hang_up()

    def _on_write(self, path: str, value: bytes, mtu: int) -> None:
        connection = self._connection(path)
        connection.mtu = mtu
        connection.deliver(value)

    def _connection(self, path: str) -> _Connection:
        if path not in self._connections:
            self._connections[path] = _Connection(self._new_server(), self._from_belt)
            self._changed.set()
        return self._connections[path]

    async def _objects(self) -> dict[str, Any]:
        return await self._call("/", _LIST_OBJECTS)

    async def _set(self, name: str, value: Variant) -> None:
        await self._call(self._adapter, _SET_PROPERTY, "ssv", "org.bluez.Adapter1", name, value)

    async def _call(self, *arguments: Any) -> Any:
        return await asyncio.wait_for(bluez.call(self._bus, *arguments), _CALL_LIMIT_S)
