"""Through pyzes: prints the name and the memory of each device."""

import ctypes
import os
from collections.abc import Callable
from unittest import mock

# pyzes opens the loader in /usr/lib as it is imported. The bare name finds the one under test.
CDLL = ctypes.CDLL
with mock.patch("ctypes.CDLL", lambda path: CDLL(os.path.basename(path))):
    import pyzes


def check(result: int) -> None:
    assert result == 0, hex(result)


def handles(kind: type, function: Callable[..., int], *owner: ctypes.c_void_p) -> ctypes.Array:
    count = ctypes.c_uint32(0)
    check(function(*owner, ctypes.byref(count), None))
    found = (kind * count.value)()
    check(function(*owner, ctypes.byref(count), found))
    return found


def main() -> None:
    check(pyzes.zesInit(0))
    for driver in handles(pyzes.zes_driver_handle_t, pyzes.zesDriverGet):
        for device in handles(pyzes.zes_device_handle_t, pyzes.zesDeviceGet, driver):
            properties = pyzes.zes_device_properties_t(pyzes.ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES)
            check(pyzes.zesDeviceGetProperties(device, ctypes.byref(properties)))
            for memory in handles(pyzes.zes_mem_handle_t, pyzes.zesDeviceEnumMemoryModules, device):
                state = pyzes.zes_mem_state_t(pyzes.ZES_STRUCTURE_TYPE_MEM_STATE)
                check(pyzes.zesMemoryGetState(memory, ctypes.byref(state)))
                print(f"{properties.core.name.decode()}: {state.free} of {state.size} bytes free")


main()
