use level_zero::ze;

fn main() {
    ze::DeviceProperties::default().push_next(&mut ze::FenceDesc::default());
}
