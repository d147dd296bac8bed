//! The model of `level-zero-compute`. A [`Class`] is the objects behind one type of handle, and a [`Method`] is
//! a function on such an object.

use serde::{Deserialize, Serialize};

use super::Item;

/// How many threads may be in a function at once. A later variant is stricter.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[doc(hidden)]
pub enum Threads {
    /// The spec does not say, or the snapshot is from before this was read.
    #[default]
    Unstated,
    /// Any number.
    Any,
    /// One for each handle of the kind that has these words in its name, such as `command_list`.
    OneForEach(String),
    /// One.
    One,
}

/// The objects behind one type of handle.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Class<'a> {
    /// The handle's type. Sysman's driver and device are classes of their own, although they are aliases.
    pub handle: &'a Item,
    /// Its name in snake case, such as `command_list` or `power`.
    pub words: String,
    /// The function that usually destroys such an object, if a program can make one.
    pub destroyer: Option<&'a Item>,
    /// Whether the spec lets several threads use one such object at once.
    pub is_shared: bool,
    /// Whether it lives as long as its driver, whichever object it was found through.
    pub is_permanent: bool,
    /// Its methods, oldest first.
    pub methods: Vec<Method<'a>>,
}

/// A function, as a method of the class of its first parameter, or else of the driver.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Method<'a> {
    /// The function.
    pub function: &'a Item,
    /// Its name in snake case, without its class. Two methods of a class may have the same.
    pub words: String,
    /// How each parameter is passed.
    pub passing: Vec<Passing<'a>>,
    /// What it may answer instead of `SUCCESS` or an error.
    pub answers: Answers,
    /// Whether calls need a lock, because neither the spec nor the class rules out a race.
    pub takes_turns: bool,
    /// What the caller has to ensure, as sentences. With none, every call is sound.
    pub conditions: Vec<String>,
    /// Whether the method would be safe if `safety.tsv` had a row for it.
    pub(crate) awaits_review: bool,
}

/// How a method gets or gives one parameter of its function.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub enum Passing<'a> {
    /// The object whose method it is.
    Receiver,
    /// As in C.
    Raw,
    /// Always null: a `pNext` parameter.
    Null,
    /// One input.
    In(Element<'a>),
    /// One input behind a pointer.
    InBehind(Element<'a>),
    /// One value that the driver reads and then changes.
    InOut(Element<'a>),
    /// A string.
    Text,
    /// Inputs, as many as the parameter with this index says.
    Slice(Element<'a>, usize),
    /// As `Slice`, but the driver also changes them.
    SliceInOut(Element<'a>, usize),
    /// The length of the slice with this index.
    Length(usize),
    /// One output.
    Out(Element<'a>),
    /// Outputs, as many as the slice with this index has elements.
    OutForEach(Element<'a>, usize),
    /// Outputs that a first call counts, and a second one gives.
    List(Element<'a>),
    /// The count of the list with this index.
    Count(usize),
}

/// What a parameter holds, or holds several of.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub enum Element<'a> {
    /// A value of the parameter's C type.
    Data,
    /// An enum or a struct that is valid if its enums are known, its `stype` is right, and it has no chain.
    Checked(&'a Item),
    /// A `ze_bool_t`.
    Bool,
    /// A byte behind a `void*`.
    Byte,
    /// A character of a string.
    Char,
    /// A string that the driver owns.
    String,
    /// An object that the call does not create. The item is its class's handle.
    Object(&'a Item),
    /// An object that the call creates: its class's handle, and its destroyer.
    Created(&'a Item, &'a Item),
}

/// The results of a function that are neither `SUCCESS` nor errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Answers {
    /// It has none.
    None,
    /// `NOT_READY`, with no outputs.
    NotReady,
    /// `QUERY_TRUE` and `QUERY_FALSE`.
    TrueOrFalse,
    /// Warnings or others that come with outputs, and perhaps `NOT_READY`.
    Several,
}
