use level_zero_compute::objects::{CommandList, Context, Device, Event};
use level_zero_compute::{Grid, Kernel, Stream};

fn launch(stream: &Stream, kernel: &mut Kernel) {
    let _ = stream.launch(kernel, Grid::covering(1, 1), ());
}

fn append_what_could_be_dropped_too_early(list: &CommandList, event: &Event) {
    let _ = list.append_signal_event(event);
}

fn call_what_crashes_intels_driver(context: &Context, device: &Device) {
    let (on_device, on_host) = (Default::default(), Default::default());
    let _ = context.mem_alloc_device(&on_device, 64, 1 << 63, device);
    let _ = context.mem_alloc_shared(&on_device, &on_host, 64, 1 << 63, None);
    let _ = device.debug_properties();
    let _ = device.debug_register_set_properties();
}

fn main() {}
