//! The table of what each function means.

use level_zero_spec::{Item, Model};

use crate::render::Text;

pub(super) fn table(model: &Model, functions: &[&Item]) -> String {
    let rows = functions.iter().map(|function| {
        let meaning = model.meaning(&function.name).expect("it is a function");
        let mut cells = vec![format!("{} {:?}", function.name, meaning.action)];
        if meaning.is_append {
            cells.push("append()".to_owned());
        }
        for (purpose, index) in &meaning.purposes {
            cells.push(format!("with(Purpose::{purpose:?}, {index})"));
        }
        if !meaning.destroyers.is_empty() {
            let pairs = meaning.destroyers.iter();
            let pairs = pairs.map(|(index, destroyer)| format!("({index}, ApiId::{destroyer})"));
            let pairs: Vec<_> = pairs.collect();
            cells.push(format!("destroyers(&[{}])", pairs.join(", ")));
        }
        if !meaning.written_on_failure.is_empty() {
            cells.push(format!("on_failure(&{:?})", meaning.written_on_failure));
        }
        cells.join(", ") + ";"
    });
    let mut text = Text::new("use crate::{ApiId, Purpose};");
    text.rows("meanings", "", rows);
    text.finish()
}
