use level_zero_compute::objects::{CommandList, Event};
use level_zero_compute::{Grid, Kernel, Stream};

fn launch(stream: &Stream, kernel: &mut Kernel) {
    let _ = stream.launch(kernel, Grid::covering(1, 1), ());
}

fn append_what_could_be_dropped_too_early(list: &CommandList, event: &Event) {
    let _ = list.append_signal_event(event);
}

fn main() {}
