use level_zero::LevelZero;

level_zero::layer!(|_: LevelZero| LevelZero::load_from("any.so").map(drop));

fn main() {}
