"""The hooks of the CUDA device module, called as a worker calls them."""

import ctypes as c
import multiprocessing
import time

import numpy as np
import pytest

from conftest import has_gpu
from driver import BUILD

MODULE = BUILD / "cuda" / "device.so"
OK, BAD_ADDRESS = 0, 5

pytestmark = [pytest.mark.once, pytest.mark.skipif(not MODULE.exists(), reason="built without CUDA")]


class Note(c.Structure):
    _fields_ = (("size", c.c_size_t), ("text", c.c_char_p), ("capacity", c.c_size_t))


class Transfer(c.Structure):
    _fields_ = (("size", c.c_size_t), ("host", c.c_void_p), ("device", c.c_void_p), ("bytes", c.c_size_t))


class Hooks(c.Structure):
    _fields_ = (
        ("size", c.c_size_t),
        ("count", c.CFUNCTYPE(c.c_int, c.POINTER(Note))),
        ("open", c.CFUNCTYPE(c.c_int, c.c_int, c.POINTER(Note))),
        ("map", c.CFUNCTYPE(c.c_void_p, c.POINTER(c.c_size_t))),
        ("unmap", c.CFUNCTYPE(None, c.c_void_p, c.c_size_t)),
        ("upload", c.CFUNCTYPE(None, c.POINTER(Transfer), c.c_int)),
        ("download", c.CFUNCTYPE(None, c.POINTER(Transfer), c.c_int)),
        ("check", c.CFUNCTYPE(c.c_int, c.POINTER(Note))),
        ("upload_late", c.CFUNCTYPE(c.c_void_p, c.POINTER(Transfer), c.c_int)),
        ("release_late", c.CFUNCTYPE(None)),
        ("start_timer", c.CFUNCTYPE(None)),
        ("stop_timer", c.CFUNCTYPE(c.c_double)),
        ("fill", c.CFUNCTYPE(None, c.c_void_p, c.c_uint16, c.c_size_t)),
    )


class Device:
    def __init__(self):
        self.module = c.CDLL(str(MODULE))
        self.module.opjudge_device.restype = c.POINTER(Hooks)
        self.hooks = self.module.opjudge_device().contents
        self.text = c.create_string_buffer(512)
        self.note = Note(c.sizeof(Note), c.cast(self.text, c.c_char_p), len(self.text))

    def open(self, size):
        assert self.hooks.open(0, self.note) == OK, self.text.value
        self.size = c.c_size_t(size)
        self.start = self.hooks.map(self.size)
        assert self.start
        return self

    def check(self):
        return self.hooks.check(self.note)

    def ranges(self, arrays, offsets):
        pairs = zip(arrays, offsets, strict=True)
        items = [Transfer(c.sizeof(Transfer), a.ctypes.data, self.start + at, a.nbytes) for a, at in pairs]
        return (Transfer * len(items))(*items), len(items)

    def read(self, offset, size):
        data = np.zeros(size, np.uint8)
        self.hooks.download(*self.ranges([data], [offset]))
        return data


@pytest.fixture(scope="module")
def device():
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    opened = Device().open(32 << 20)
    yield opened
    opened.hooks.unmap(opened.start, opened.size)


def test_count_says_why_there_is_no_gpu():
    device = Device()
    found = device.hooks.count(device.note)
    assert (found > 0) == has_gpu()
    assert found > 0 or b"NVIDIA" in device.text.value


@pytest.mark.gpu
@pytest.mark.parametrize("late", [False, True])
def test_ranges_of_any_size_and_alignment_arrive_and_nothing_else_changes(device, late):
    sizes = [*range(40), 4099, 3_000_001, *[500_003] * 20]
    random = np.random.default_rng(0)
    sent = [random.integers(0, 256, size, np.uint8) for size in sizes]
    offsets = np.cumsum([0] + [size + 3 for size in sizes[:-1]]).tolist()
    expected = np.tile(np.uint8([0x34, 0x12]), device.size.value // 2)
    for data, at in zip(sent, offsets, strict=True):
        expected[at : at + data.size] = data

    device.hooks.fill(device.start, 0x1234, device.size)
    (device.hooks.upload_late if late else device.hooks.upload)(*device.ranges(sent, offsets))
    device.hooks.release_late()
    assert device.check() == OK, device.text.value
    assert np.array_equal(device.read(0, device.size.value), expected)
    back = [np.zeros_like(data) for data in sent]
    device.hooks.download(*device.ranges(back, offsets))
    assert all(map(np.array_equal, back, sent))


@pytest.mark.gpu
def test_late_data_overtakes_the_default_stream_and_comes_without_a_release(device):
    data = np.full(64, 7, np.uint8)

    def overtaken():
        device.hooks.upload_late(*device.ranges([data], [0]))
        device.hooks.fill(device.start, 0, data.size)
        device.hooks.release_late()
        return device.check() == OK and np.array_equal(device.read(0, data.size), data)

    assert sum(overtaken() for _ in range(20)) >= 15  # a busy machine may miss the time limit

    stream = device.hooks.upload_late(*device.ranges([data], [0]))
    started = time.monotonic()
    assert device.module.cudaStreamSynchronize(c.c_void_p(stream)) == 0
    assert time.monotonic() - started < 5


@pytest.mark.gpu
def test_the_timer_counts_the_device_and_not_the_host(device):
    def timed():
        device.hooks.start_timer()
        time.sleep(0.005)
        device.hooks.fill(device.start, 0, 1024)
        return device.hooks.stop_timer()

    assert 0 < min(timed() for _ in range(5)) < 0.004


def status_after_write(side):
    device = Device().open(1)
    device.hooks.fill(device.start + (device.size.value if side == "after" else -2), 0, 2)
    return device.check()


@pytest.mark.gpu
@pytest.mark.parametrize("side", ["before", "after"])
def test_a_write_beside_a_mapped_range_is_a_bad_address(side):
    with multiprocessing.get_context("spawn").Pool(1) as process:  # the fault ruins its process
        assert process.apply(status_after_write, [side]) == BAD_ADDRESS
