use level_zero_compute::{HostBuffer, Result, SharedBuffer, Stream};

fn read_while_the_device_writes(stream: &Stream, mut buffer: HostBuffer<u32>) -> Result<u32> {
    let values = buffer.as_slice()?;
    stream.fill(1, &mut buffer)?;
    Ok(values[0])
}

fn write_while_the_device_reads(stream: &Stream, mut from: SharedBuffer<u32>, mut to: HostBuffer<u32>) -> Result<()> {
    let values = from.as_mut_slice()?;
    stream.copy(&from, &mut to)?;
    values[0] = 1;
    Ok(())
}

fn free_before_the_copy(stream: &Stream, from: HostBuffer<u32>, mut to: HostBuffer<u32>) -> Result<()> {
    let view = from.view(..);
    drop(from);
    stream.copy(view, &mut to)
}

fn read_after_the_free(buffer: HostBuffer<u32>) -> Result<u32> {
    let values = buffer.as_slice()?;
    drop(buffer);
    Ok(values[0])
}

fn copy_onto_itself(stream: &Stream, mut buffer: HostBuffer<u32>) -> Result<()> {
    stream.copy(buffer.view(..4), buffer.view_mut(2..6))
}

fn main() {}
