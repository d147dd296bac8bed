"""Marks ranges around dpnp with Intel's own `ittapi`, and pauses the recording for one step."""

import ctypes

import ittapi

# Before Level Zero is loaded.
outer = ittapi.task("solve", domain="app")
outer.begin()

import dpnp

AWKWARD: str = "=x'); DROP TABLE ranges;--\"\x1b[2J"


class Id(ctypes.Structure):
    _fields_ = [("words", ctypes.c_uint64 * 3)]


def mark(name: bytes) -> None:
    """The package has no markers, but its copy of ITT has their slots."""
    native = ctypes.CDLL(ittapi.native.__file__)
    pointer = ctypes.c_void_p
    create = ctypes.CFUNCTYPE(pointer, ctypes.c_char_p)
    marker = ctypes.CFUNCTYPE(None, pointer, Id, pointer, ctypes.c_int)
    domain = create.in_dll(native, "__itt_domain_create_ptr__3_0")(b"app")
    text = create.in_dll(native, "__itt_string_handle_create_ptr__3_0")(name)
    marker.in_dll(native, "__itt_marker_ptr__3_0")(domain, Id(), text, 0)


def main() -> None:
    ittapi.thread_set_name("solver")
    a = dpnp.ones(1000, device="level_zero:gpu")
    for _ in range(3):
        with ittapi.task("add", domain="app"):
            a = a + a
    with ittapi.overlapped_task(AWKWARD, domain="app"):
        a = a * a
    with ittapi.event("root"):
        a = dpnp.sqrt(a)
    mark(b"converged")
    ittapi.pause()
    with ittapi.task("hidden", domain="app"):
        a = dpnp.exp(a)
    with ittapi.task("resumed", domain="app"):
        ittapi.resume()
        a = a - a
    a.sycl_queue.wait()
    outer.end()


main()
