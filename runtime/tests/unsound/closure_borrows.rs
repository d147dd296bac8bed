use level_zero::Tracer;

fn main() {
    let name = String::new();
    let _ = Tracer::builder().before_every(|_| println!("{name}"));
}
