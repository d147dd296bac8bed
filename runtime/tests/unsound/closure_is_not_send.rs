use level_zero::Tracer;

struct OneThread(*const u8);

fn main() {
    let own = OneThread(&0);
    let _ = Tracer::builder().before_every(move |_| _ = std::hint::black_box(&own));
}
