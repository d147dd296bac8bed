use level_zero_compute::{DeviceBuffer, HostBuffer, Stream};

fn read_device_memory(buffer: DeviceBuffer<u32>) {
    let _ = buffer.as_slice();
}

fn let_the_device_have_a_slice(stream: &Stream, values: &mut [u32]) {
    let _ = stream.fill(1_u32, values);
}

fn write_through_a_shared_reference(stream: &Stream, buffer: &HostBuffer<u32>) {
    let _ = stream.fill(1_u32, buffer);
}

fn main() {}
