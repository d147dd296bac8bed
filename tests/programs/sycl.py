"""Through SYCL: fills device memory, copies there and back, and launches the kernel `tick` once."""

import ctypes
import struct

import dpctl
import dpctl.memory
import dpctl.program

SIZE: int = 4096
# kernel void tick(global uint *, uint) {}, as in workload.c
SPIRV: list[int] = [
    *(0x07230203, 0x00010000, 0, 9, 0, 0x00020011, 4, 0x00020011, 6, 0x0003000E, 2, 2),
    *(0x0005000F, 6, 5, 0x6B636974, 0, 0x00020013, 1, 0x00040015, 2, 32, 0),
    *(0x00040020, 3, 5, 2, 0x00050021, 4, 1, 3, 2, 0x00050036, 1, 5, 0, 4),
    *(0x00030037, 3, 6, 0x00030037, 2, 7, 0x000200F8, 8, 0x000100FD, 0x00010038),
]


def main() -> None:
    queue = dpctl.SyclQueue("level_zero:gpu", property="in_order")
    memory = dpctl.memory.MemoryUSMDevice(SIZE, queue=queue)
    memory.memset(0xA5)
    assert bytes(memory.copy_to_host()) == b"\xa5" * SIZE

    sent = bytes(index * 7 % 251 for index in range(SIZE))
    memory.copy_from_host(sent)
    assert bytes(memory.copy_to_host()) == sent

    module = struct.pack(f"<{len(SPIRV)}I", *SPIRV)
    kernel = dpctl.program.create_program_from_spirv(queue, module).get_sycl_kernel("tick")
    queue.submit(kernel, [memory, ctypes.c_uint32(42)], [128], [32]).wait()
    print(f"{queue.sycl_device.name}: ok")


main()
