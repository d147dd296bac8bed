//! The constant expressions of C, as far as macros and enumerators use them.

/// Parentheses and operators in a row. The spec needs three.
const MAX_DEPTH: u32 = 32;

/// Binary operators, from the loosest.
const LEVELS: [&[&str]; 6] = [&["|"], &["^"], &["&"], &["<<", ">>"], &["+", "-"], &["*"]];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Number {
    pub(super) bits: u64,
    /// Whether C gives it 64 bits.
    pub(super) wide: bool,
}

impl Number {
    fn new(bits: u64, wide: bool) -> Self {
        let bits = if wide {
            bits
        } else {
            bits & u64::from(u32::MAX)
        };
        Self { bits, wide }
    }

    fn literal(bits: u64) -> Self {
        Self::new(bits, bits > u32::MAX.into())
    }
}

pub(super) fn evaluate(text: &str, names: &dyn Fn(&str) -> Option<u64>) -> Result<Number, String> {
    let mut parser = Parser {
        rest: text,
        names,
        depth: 0,
    };
    let number = parser.binary(0).filter(|_| parser.rest.trim().is_empty());
    number.ok_or_else(|| format!("cannot evaluate `{text}` as an integer"))
}

struct Parser<'a> {
    rest: &'a str,
    names: &'a dyn Fn(&str) -> Option<u64>,
    depth: u32,
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> Option<()> {
        self.rest = self.rest.trim_start().strip_prefix(token)?;
        Some(())
    }

    fn binary(&mut self, level: usize) -> Option<Number> {
        let Some(operators) = LEVELS.get(level) else {
            self.depth += 1;
            let operand = (self.depth <= MAX_DEPTH).then(|| self.operand())?;
            self.depth -= 1;
            return operand;
        };
        let mut left = self.binary(level + 1)?;
        while let Some(&operator) = operators.iter().find(|it| self.eat(it).is_some()) {
            let right = self.binary(level + 1)?;
            let (a, b, wide) = (left.bits, right.bits, left.wide || right.wide);
            let bits = match operator {
                "|" => a | b,
                "^" => a ^ b,
                "&" => a & b,
                "+" => a.wrapping_add(b),
                "-" => a.wrapping_sub(b),
                "*" => a.wrapping_mul(b),
                _ if b >= if left.wide { 64 } else { 32 } => return None,
                "<<" => a << b,
                _ => a >> b,
            };
            left = Number::new(bits, wide);
        }
        Some(left)
    }

    fn operand(&mut self) -> Option<Number> {
        if self.eat("(").is_some() {
            return self.closed(")");
        }
        for (operator, add) in [("~", 0), ("-", 1)] {
            if self.eat(operator).is_some() {
                let Number { bits, wide } = self.binary(LEVELS.len())?;
                return Some(Number::new((!bits).wrapping_add(add), wide));
            }
        }
        let rest = self.rest.trim_start();
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let word;
        (word, self.rest) = rest.split_at(end.unwrap_or(rest.len()));
        let bits = match word {
            "NULL" | "nullptr" | "false" => 0,
            "true" => 1,
            "UINT32_MAX" => u32::MAX.into(),
            "UINT64_MAX" => u64::MAX,
            "ZE_BIT" => {
                self.eat("(")?;
                1u64.checked_shl(self.closed(")")?.bits.try_into().ok()?)?
            }
            "ZE_MAKE_VERSION" => {
                self.eat("(")?;
                self.closed(",")?.bits << 16 | self.closed(")")?.bits & 0xffff
            }
            _ if word.starts_with(|c: char| c.is_ascii_digit()) => return literal(word),
            _ => (self.names)(word)?,
        };
        Some(Number::literal(bits))
    }

    fn closed(&mut self, by: &str) -> Option<Number> {
        let number = self.binary(0)?;
        self.eat(by).map(|()| number)
    }
}

fn literal(word: &str) -> Option<Number> {
    let word = word.to_ascii_lowercase();
    let digits = word.trim_end_matches(['u', 'l']);
    let bits = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    let number = Number::literal(bits.ok()?);
    Some(Number::new(number.bits, number.wide || word.contains('l')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_and_widths_are_those_of_c() {
        let names = |name: &str| (name == "FOUR").then_some(4);
        for (text, bits, wide) in [
            ("(~(0ULL))", u64::MAX, true),
            ("~0u", 0xffff_ffff, false),
            ("-1", 0xffff_ffff, false),
            ("010", 8, false),
            ("ZE_MAKE_VERSION( 1, 17 )", 0x1_0011, false),
            ("ZE_BIT(3) | FOUR", 12, false),
            ("1 + 2 * 3 << 1", 14, false),
            ("0x100000000", 1 << 32, true),
        ] {
            assert_eq!(evaluate(text, &names), Ok(Number { bits, wide }), "{text}");
        }
        for text in [
            "",
            "1 +",
            "FIVE",
            "1 << 32",
            "ZE_BIT(64)",
            "1.5",
            &"(".repeat(100_000),
        ] {
            assert!(evaluate(text, &names).is_err(), "{text}");
        }
    }
}
