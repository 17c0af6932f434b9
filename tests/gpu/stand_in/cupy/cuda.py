"""One device whose streams run at once, and the counts of what crosses to and from it.

A call that computes counts as one launch, although some of CuPy's take several.
"""

import contextlib as _contextlib
import contextvars as _contextvars
import time as _time
import types as _types

_counts = {"syncs": 0, "downloads": 0, "uploads": 0, "launches": 0}
_may_sync = _contextvars.ContextVar("may_sync", default=True)


class _DeviceSynchronized(RuntimeError):
    pass


@_contextlib.contextmanager
def _allow_synchronize(allow):
    token = _may_sync.set(allow)
    try:
        yield
    finally:
        _may_sync.reset(token)


def _sync(*_):
    if not _may_sync.get():
        raise _DeviceSynchronized("the host waits for the device")
    _counts["syncs"] += 1


class Device:
    __slots__ = ("id",)
    compute_capability = "90"
    synchronize = _sync

    def __init__(self, device=None):
        self.id = int(device or 0)

    @property
    def attributes(self):
        return {"MultiProcessorCount": 2, "MaxThreadsPerBlock": 1024, "WarpSize": 32}

    def use(self):
        if self.id:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        return self

    __enter__ = use

    def __exit__(self, *_):
        pass

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"


class Event:
    done = True
    synchronize = _sync

    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._time = None

    def record(self, stream=None):
        self._time = _time.perf_counter()


class Stream:
    done = True
    synchronize = _sync

    def __init__(self, null=False, non_blocking=False, ptds=False):
        self.ptr = 0 if null else id(self)

    def __enter__(self):
        self._token = _stream.set(self)
        return self

    def __exit__(self, *_):
        _stream.reset(self._token)

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event


Stream.null = Stream(null=True)
_stream = _contextvars.ContextVar("stream", default=Stream.null)


def get_current_stream(device_id=-1):
    return _stream.get()


def get_device_id():
    return 0


def get_elapsed_time(start_event, end_event):
    return 1000 * (end_event._time - start_event._time)


def is_available():
    return True


runtime = _types.SimpleNamespace(
    deviceSynchronize=_sync,
    getDevice=get_device_id,
    getDeviceCount=lambda: 1,
    getDeviceProperties=lambda device: {"name": b"CPU stand-in", "multiProcessorCount": 2},
)
