"""Put before sycl.py, this has Intel PTI 1.2.0 record it. `print_records` prints what PTI saw.

The package has no headers, so the offsets are those of the records in that release.
"""

import ctypes

KERNEL, CALL, COPY, FILL = 1, 3, 8, 9
SIZE_OF_BUFFER: int = 1 << 20

pti = ctypes.CDLL("libpti_view.so.1")
buffers: list[ctypes.Array[ctypes.c_char]] = []
records: list[str] = []


@ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_void_p), ctypes.POINTER(ctypes.c_size_t))
def requested(buffer: "ctypes._Pointer[ctypes.c_void_p]", size: "ctypes._Pointer[ctypes.c_size_t]") -> None:
    buffers.append(ctypes.create_string_buffer(SIZE_OF_BUFFER))
    buffer[0], size[0] = ctypes.addressof(buffers[-1]), SIZE_OF_BUFFER


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
def completed(buffer: int, _size: int, used: int) -> None:
    record = ctypes.c_void_p()
    while used and pti.ptiViewGetNextRecord(ctypes.c_void_p(buffer), ctypes.c_size_t(used), ctypes.byref(record)) == 0:
        at: int = record.value or 0
        kind = ctypes.c_uint32.from_address(at).value
        if kind == KERNEL:
            start, end = (ctypes.c_uint64.from_address(at + offset).value for offset in (104, 112))
            records.append(f"kernel {ctypes.c_char_p.from_address(at + 24).value!r} {round((end - start) / 1000)}")
        elif kind == CALL:
            function, result = (ctypes.c_uint32.from_address(at + offset).value for offset in (28, 44))
            records.append(f"call {function} {result:#x}")
        else:
            records.append(f"kind {kind}")


def print_records() -> None:
    assert pti.ptiFlushAllViews() == 0
    print("\n".join(sorted(records)))


assert pti.ptiViewSetCallbacks(requested, completed) == 0
for view in (KERNEL, CALL, COPY, FILL):
    assert pti.ptiViewEnable(view) == 0
