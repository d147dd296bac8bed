//! Random commands on several streams give what they would give one after another.

use level_zero_compute::{HostBuffer, Stream};

use crate::rig::{Rig, on};

const LEN: usize = 16;

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }
}

pub(crate) fn run(rig: &Rig, seed: u64) {
    let (mut random, mut adder) = (Random(seed), rig.adder());
    let mut streams: Vec<Stream> = (0..4).map(|_| rig.stream()).collect();
    let new_buffer = || {
        (
            HostBuffer::<u32>::zeros(&rig.gpu, LEN).unwrap(),
            [0_u32; LEN],
        )
    };
    let mut buffers: Vec<_> = (0..5).map(|_| new_buffer()).collect();
    let mut events = Vec::new();
    for step in 0..150_u32 {
        let (stream, first) = (random.below(streams.len()), random.below(buffers.len()));
        // Half of all reads are of one buffer, so that more than two streams read it between writes.
        let second = [
            0,
            (first + 1 + random.below(buffers.len() - 1)) % buffers.len(),
        ][random.below(2)];
        let Ok([(to, expected), (from, source)]) = buffers.get_disjoint_mut([first, second]) else {
            continue;
        };
        let on = &streams[stream];
        match random.below(20) {
            0..8 => {
                adder
                    .add(on, from.view(..), to.view_mut(..), LEN as u32)
                    .unwrap();
                (0..LEN).for_each(|index| {
                    expected[index] = expected[index].wrapping_add(source[index])
                });
            }
            8..11 => {
                on.copy(from.view(..4), to.view_mut(8..12)).unwrap();
                expected[8..12].copy_from_slice(&source[..4]);
            }
            11..14 => {
                on.fill(step, to.view_mut(..10)).unwrap();
                expected[..10].fill(step);
            }
            14 => assert_eq!(from.as_slice().unwrap(), source, "seed {seed}, step {step}"),
            15 => (from.as_mut_slice().unwrap()[0], source[0]) = (step, step),
            16 => events.push(on.record().unwrap()),
            17 => events
                .pop()
                .iter()
                .for_each(|event| on.wait(event).unwrap()),
            18 => streams[stream] = rig.stream(),
            _ => buffers[second] = new_buffer(),
        }
    }
    for (buffer, expected) in &buffers {
        assert_eq!(buffer.as_slice().unwrap(), expected, "seed {seed}");
    }
}

#[test]
fn streams_wait_for_each_other_wherever_they_share_a_buffer() {
    for persona in ["newest+clock=virtual+overlap", "24.35+clock=virtual"] {
        on(persona, |rig| (0..40).for_each(|seed| run(rig, seed)));
    }
}
