//! The names of C++ and Rust functions, for people: demangled, and cut down to their telling part.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::{self, Write};
use std::hash::BuildHasher;

/// A short name has at most this many characters.
const SHORT: usize = 60;

/// A C++ or Rust name as its source has it. Any other name stays as it is.
pub(crate) fn demangled(name: &str) -> Cow<'_, str> {
    /// Caps the output: a short mangled name can expand to any length.
    struct Limited(String);
    impl Write for Limited {
        fn write_str(&mut self, part: &str) -> fmt::Result {
            if self.0.len() > 1 << 16 {
                return Err(fmt::Error);
            }
            self.0.write_str(part)
        }
    }
    let demangle = || {
        // Without the prefix, a kernel named `f` would be taken for the type `float`.
        name.strip_prefix("_Z").or(name.strip_prefix("_R"))?;
        let mut out = Limited(String::new());
        if let Ok(rust) = rustc_demangle::try_demangle(name) {
            return write!(out, "{rust:#}").ok().map(|()| out.0);
        }
        let symbol = cpp_demangle::Symbol::new(name).ok()?;
        symbol
            .structured_demangle(&mut out, &Default::default())
            .ok()?;
        // SYCL names a kernel after a type.
        Some(
            out.0
                .strip_prefix("typeinfo name for ")
                .unwrap_or(&out.0)
                .to_owned(),
        )
    };
    demangle().map_or(name.into(), Cow::Owned)
}

/// The demangled name. If that is long, it loses its namespaces, then its parameters, then inner template arguments.
pub(crate) fn short(name: &str) -> String {
    let fits = |name: &str, room| name.chars().count() <= room;
    let name = demangled(name).into_owned();
    if fits(&name, SHORT) {
        return name;
    }
    let bare = without_qualifiers(&name);
    if fits(&bare, SHORT) {
        return bare;
    }
    let (function, lambda) = split_lambdas(&collapse(&bare, ['(', ')'], 0));
    let room = SHORT.saturating_sub(lambda.len()).max(SHORT / 2);
    let [two, one, none] = [2, 1, 0].map(|depth| collapse(&function, ['<', '>'], depth));
    let function = match [&function, &two, &one]
        .into_iter()
        .find(|it| fits(it, room))
    {
        Some(fitting) => fitting.clone(),
        // What comes before the template arguments tells the most, unless the name goes on after them.
        None if none.matches('<').count() == 1 && none.ends_with('>') => {
            one.chars().take(room - 2).chain("…>".chars()).collect()
        }
        None => none,
    };
    cut_middle(function + &lambda)
}

/// SYCL names an unnamed kernel after its lambda. This turns `void f<T>(…)::{lambda(…)#2}` into `f<T>` and ` lambda 2`.
fn split_lambdas(name: &str) -> (String, String) {
    const LAMBDA: &str = "::{lambda(";
    // A lambda among the template arguments is not the kernel's own.
    let outermost = |pattern| {
        let mut level = 0;
        let found = name.char_indices().filter(move |&(at, letter)| {
            level += i32::from(letter == '<') - i32::from(letter == '>');
            level == 0 && name[at..].starts_with(pattern)
        });
        found.map(|it| it.0)
    };
    let Some(end) = outermost(LAMBDA).next() else {
        return (name.into(), String::new());
    };
    let function = name[..end]
        .trim_end_matches(" const")
        .trim_end_matches("(…)")
        .trim_end_matches("()");
    let start = outermost(" ")
        .take_while(|&at| at < function.len())
        .last()
        .map_or(0, |at| at + 1);
    let numbers = name[end..]
        .split('#')
        .skip(1)
        .filter_map(|it| it.split('}').next());
    (
        function[start..].into(),
        format!(" lambda {}", Vec::from_iter(numbers).join(".")),
    )
}

/// A short name for each of these. Those that would be equal get a tag from their whole names.
pub(crate) fn short_names<'a>(
    names: impl IntoIterator<Item = &'a str>,
) -> HashMap<&'a str, String> {
    let mut shortened: HashMap<_, _> = names.into_iter().map(|it| (it, short(it))).collect();
    let mut counts = HashMap::<String, usize>::new();
    for short in shortened.values() {
        *counts.entry(short.clone()).or_default() += 1;
    }
    for (name, short) in &mut shortened {
        if counts[short] > 1 {
            let _ = write!(
                short,
                " #{:04x}",
                rustc_hash::FxBuildHasher.hash_one(name) as u16
            );
        }
    }
    shortened
}

/// Turns `a::b::c<(long)1>` into `c<1>`. A function keeps its name in front of its lambdas and local types.
fn without_qualifiers(name: &str) -> String {
    let is_word = |it: char| it.is_alphanumeric() || it == '_';
    let (name, mut out) = (name.replace("(anonymous namespace)::", ""), String::new());
    let mut rest = &*name;
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|it| !is_word(it)).unwrap_or(rest.len());
        let after_scope = rest[word..].strip_prefix("::").filter(|_| word > 0);
        let is_cast = first == '(' && out.ends_with(['<', ' ']);
        let after_cast = is_cast.then(|| rest.split_once(')')).flatten();
        if let Some(inner) =
            after_scope.filter(|it| it.starts_with(is_word) && !it.starts_with("operator"))
        {
            rest = inner;
        } else if let Some((_, value)) = after_cast.filter(|it| it.1.starts_with(char::is_numeric))
        {
            rest = value;
        } else {
            let (kept, after) = rest.split_at(word.max(first.len_utf8()));
            out += kept;
            rest = after;
        }
    }
    out.replace(" >", ">")
}

/// Replaces with `…` what is inside more than `depth` pairs of brackets.
fn collapse(name: &str, [open, close]: [char; 2], depth: usize) -> String {
    let (mut out, mut level) = (String::new(), 0usize);
    for letter in name.chars() {
        level -= usize::from(letter == close && level > 0);
        if level <= depth {
            out.push(letter);
        } else if out.ends_with(open) {
            out.push('…');
        }
        level += usize::from(letter == open);
    }
    out
}

fn cut_middle(name: String) -> String {
    let letters = Vec::from_iter(name.chars());
    if letters.len() <= SHORT {
        return name;
    }
    let (start, end) = (
        &letters[..SHORT / 2],
        &letters[letters.len() - (SHORT / 2 - 1)..],
    );
    start.iter().chain(&['…']).chain(end).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_name_keeps_its_telling_part() {
        let long = "x".repeat(70);
        for (name, expected) in [
            ("_ZTSN3app5scaleE", "app::scale"),
            (
                "dpctl::tensor::kernels::add::add_contig_kernel<long, (unsigned char)4, (anonymous namespace)::Tag>",
                "add_contig_kernel<long, 4, Tag>",
            ),
            (
                "dpctl::kernels::reduce_with_atomics<long, std::plus<long>, dpctl::TwoOffsets_CombinedIndexer<dpctl::Strided1DIndexer, dpctl::NoOpIndexer> >",
                "reduce_with_atomics<long, plus<…>, TwoOffsets_CombinedInde…>",
            ),
            (
                "solver::step(sycl::_V1::queue&, std::vector<float, std::allocator<float> > const&)::{lambda(sycl::_V1::id<1>)#2}",
                "step lambda 2",
            ),
            (
                "sycl::_V1::event mkl::usm::v21<false, double, mkl::functor::add>(mkl::Input<double> const&)::{lambda(sycl::_V1::handler&)#3}::operator()(sycl::_V1::handler&) const::{lambda(sycl::_V1::id<1>)#1}",
                "v21<false, double, add> lambda 3.1",
            ),
            (&long, &format!("{}…{}", &long[..30], &long[..29])),
        ] {
            assert_eq!(short(name), expected);
        }
    }

    #[test]
    fn different_names_stay_different() {
        let [a, b] = ["a", "b"].map(|it| format!("{}::kernel", it.repeat(60)));
        let names = short_names([&*a, &b, "other"]);
        assert!(names[&*a].starts_with("kernel #") && names[&*a] != names[&*b]);
        assert_eq!(names["other"], "other");
    }
}
