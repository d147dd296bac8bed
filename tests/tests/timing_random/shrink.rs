//! Cutting a program that fails down to what it needs to fail.

use crate::model::Model;
use crate::program::*;

/// Takes out threads, steps and commands for as long as the program stays valid and `fails`.
pub(crate) fn shrink(
    mut program: Program,
    overlaps: bool,
    mut fails: impl FnMut(&Program) -> bool,
) -> Program {
    let mut index = 0;
    let mut has_shrunk = false;
    loop {
        let Some(smaller) = cuts(&program).nth(index).map(|cut| cut.apply(&program)) else {
            if !std::mem::take(&mut has_shrunk) {
                return program;
            }
            index = 0;
            continue;
        };
        if smaller.0.iter().all(|it| is_valid(it, overlaps)) && fails(&smaller) {
            (program, has_shrunk) = (smaller, true);
        } else {
            index += 1;
        }
    }
}

/// What is taken out, by its indices.
enum Cut {
    Thread(usize),
    Step(usize, usize),
    Command(usize, usize, usize),
}

fn cuts(program: &Program) -> impl Iterator<Item = Cut> {
    let steps = program.0.iter().enumerate().flat_map(|(thread, part)| {
        part.steps
            .iter()
            .enumerate()
            .rev()
            .flat_map(move |(at, step)| {
                let count = match step {
                    Step::Record { list, .. } => list.commands.len(),
                    _ => 0,
                };
                let commands = (0..count).map(move |index| Cut::Command(thread, at, index));
                [Cut::Step(thread, at)].into_iter().chain(commands)
            })
    });
    (0..program.0.len()).map(Cut::Thread).chain(steps)
}

impl Cut {
    fn apply(self, program: &Program) -> Program {
        let mut parts = program.0.clone();
        match self {
            Self::Thread(thread) => _ = parts.remove(thread),
            Self::Step(thread, at) => {
                parts[thread].steps.remove(at);
                parts[thread].ranks.remove(at);
            }
            Self::Command(thread, at, index) => {
                if let Step::Record { list, .. } = &mut parts[thread].steps[at] {
                    list.commands.remove(index);
                }
            }
        }
        Program(parts)
    }
}

fn is_valid(part: &Part, overlaps: bool) -> bool {
    let mut model = Model::new(part.streams.clone(), part.events.clone(), overlaps);
    let mut steps: Vec<_> = part.ranks.iter().zip(&part.steps).collect();
    steps.sort_by_key(|it| it.0);
    steps.iter().all(|it| model.step(it.1).is_some()) && model.is_idle()
}
