//! A call as one line of text.

use std::fmt::{self, Write};

use level_zero_api::describe::{Kind, Type};

use super::{Call, Limits, Token};

impl fmt::Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = Printer {
            line: format!("{}(", self.id()),
            open: Vec::new(),
        };
        for parameter in self.id().params() {
            let comma = if parameter.index() == 0 { "" } else { ", " };
            write!(printer.line, "{comma}{}: ", parameter.name())?;
            self.walk(parameter.index(), Limits::default(), &mut |token| {
                _ = printer.token(token)
            });
        }
        printer.line.push(')');
        if let Some(bits) = self
            .raw_result()
            .filter(|_| self.id().returns().kind() != Kind::Void)
        {
            printer.line += " = ";
            printer.scalar(self.id().returns(), bits)?;
        }
        // One write, so that the lines of threads do not mix.
        f.write_str(&printer.line)
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

struct Printer {
    line: String,
    /// For each open struct or array: how many parts were printed, and an array's length.
    open: Vec<(usize, Option<usize>)>,
}

impl Printer {
    fn token(&mut self, token: Token<'_>) -> fmt::Result {
        if let Some((printed, length)) = self.open.last_mut()
            && !matches!(token, Token::End)
            && (length.is_some() || matches!(token, Token::Member(_)))
        {
            self.line += if *printed == 0 { "" } else { ", " };
            *printed += 1;
        }
        match token {
            Token::Scalar(ty, bits) => self.scalar(ty, bits),
            Token::Pointer(address) => self.address(address as u64),
            Token::Text(text, cut) => write!(
                self.line,
                "{:?}{}",
                String::from_utf8_lossy(text),
                more(cut)
            ),
            Token::Bytes(bytes, length) => {
                let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
                write!(self.line, "<{digits}{}>", more(bytes.len() < length))
            }
            Token::Member(member) => write!(self.line, "{}: ", member.name()),
            Token::Struct(_) => {
                self.open.push((0, None));
                self.line.write_char('{')
            }
            Token::Array(length) => {
                self.open.push((0, Some(length)));
                self.line.write_char('[')
            }
            Token::End => match self.open.pop() {
                Some((printed, Some(length))) if printed < length => {
                    let comma = if printed == 0 { "" } else { ", " };
                    write!(self.line, "{comma}… {length} in all]")
                }
                Some((_, Some(_))) => self.line.write_char(']'),
                _ => self.line.write_char('}'),
            },
        }
    }

    fn address(&mut self, address: u64) -> fmt::Result {
        if address == 0 {
            self.line.write_str("null")
        } else {
            write!(self.line, "{address:#x}")
        }
    }

    fn scalar(&mut self, ty: Type, bits: u64) -> fmt::Result {
        let spare = 64 - 8 * ty.size().clamp(1, 8);
        match ty.kind() {
            Kind::Bool => write!(self.line, "{}", bits != 0),
            Kind::Unsigned | Kind::Char => write!(self.line, "{bits}"),
            Kind::Signed => write!(self.line, "{}", (bits << spare) as i64 >> spare),
            Kind::Float if ty.size() == 4 => write!(self.line, "{:?}", f32::from_bits(bits as u32)),
            Kind::Float => write!(self.line, "{:?}", f64::from_bits(bits)),
            Kind::Enum => match ty.enumerators().find(|it| u64::from(it.value()) == bits) {
                Some(known) => self.line.write_str(known.short_name()),
                None => write!(self.line, "{bits:#x}"),
            },
            Kind::Flags => self.flags(ty, bits as u32),
            _ => self.address(bits),
        }
    }

    fn flags(&mut self, ty: Type, mut rest: u32) -> fmt::Result {
        if rest == 0 {
            return self.line.write_char('0');
        }
        for flag in ty.enumerators() {
            if flag.value() != 0 && rest & flag.value() == flag.value() {
                rest &= !flag.value();
                write!(
                    self.line,
                    "{}{}",
                    flag.short_name(),
                    if rest == 0 { "" } else { " | " }
                )?;
            }
        }
        if rest == 0 {
            Ok(())
        } else {
            write!(self.line, "{rest:#x}")
        }
    }
}

fn more(cut: bool) -> &'static str {
    if cut { "…" } else { "" }
}
