//! Evaluates while it reads. From the loosest binding to the tightest:
//!
//! ```text
//! sum     = product {("+" | "-") product}
//! product = signed {("*" | "/" | "//" | "%") signed}
//! signed  = ("+" | "-") signed | power
//! power   = atom ["!"] [("^" | "**") signed]
//! atom    = literal | name | name "(" sum {"," sum} ")" | "(" sum ")"
//! ```

use std::time::Instant;

use library::{Failure, Result, context};

use super::functions;
use super::number::Number;
use crate::bases::parse_digits;
use crate::limits::{MAX_DIGITS, WORK_TIME};
use crate::numeral::{Decimal, power_of_ten};

const MAX_DEPTH: usize = 100;

pub fn evaluate(expression: &str) -> Result<Number> {
    let lower = expression.to_lowercase().replace("**", "^").replace("math.", "");
    let text = lower.replace(['×', '·'], "*").replace('÷', "/").replace('−', "-");
    let mut parser = Parser {
        rest: text.trim_end().trim_end_matches('='),
        depth: 0,
        in_list: false,
        deadline: Instant::now() + WORK_TIME,
    };
    let value = parser.sum()?;
    if parser.rest.trim().is_empty() { Ok(value) } else { Err(parser.expected("an operator")) }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    /// Whether a comma separates arguments here. Elsewhere it groups thousands.
    in_list: bool,
    deadline: Instant,
}

impl<'a> Parser<'a> {
    fn sum(&mut self) -> Result<Number> {
        let mut total = self.product()?;
        loop {
            if self.eat("+") {
                total = total.add(&self.product()?)?;
            } else if self.eat("-") {
                total = total.add(&self.product()?.negate())?;
            } else {
                return Ok(total);
            }
        }
    }

    fn product(&mut self) -> Result<Number> {
        let mut total = self.signed()?;
        loop {
            self.refuse_percentage()?;
            let operation = if self.eat("*") {
                Number::multiply
            } else if self.eat("//") {
                Number::floor_divide
            } else if self.eat("/") {
                Number::divide
            } else if self.eat("%") || self.eat("mod ") {
                Number::remainder
            } else {
                return Ok(total);
            };
            total = operation(&total, &self.signed()?)?;
        }
    }

    /// `10% - 3` must not be read as the remainder of 10 and -3.
    fn refuse_percentage(&self) -> Result<()> {
        let Some(after) = self.rest.strip_prefix('%').map(str::trim_start) else { return Ok(()) };
        if after.is_empty() || after.starts_with(['+', '-', '*', '/', ')', 'o']) {
            return Err(Failure::bad_input(
                "`%` is the remainder here, not a percentage. Write 15% as 15/100, \
                 and a remainder by a negative number as 7 % (-3).",
            ));
        }
        Ok(())
    }

    /// Every recursion and every operand passes through here, so the limits do too.
    fn signed(&mut self) -> Result<Number> {
        if self.depth >= MAX_DEPTH {
            let problem = format!("The expression nests over {MAX_DEPTH} levels deep. Split it.");
            return Err(Failure::bad_input(problem));
        }
        self.depth += 1;
        let value = if self.eat("-") {
            self.signed()?.negate()
        } else if self.eat("+") {
            self.signed()?
        } else {
            self.power()?
        };
        self.depth -= 1;
        if Instant::now() > self.deadline || context::is_cancelled() {
            let problem = format!("Stopped after {WORK_TIME:?}. Split the expression.");
            return Err(Failure::bad_input(problem));
        }
        Ok(value)
    }

    fn power(&mut self) -> Result<Number> {
        let mut base = self.atom()?;
        if self.eat("!") {
            base = functions::factorial(&base)?;
        }
        if self.eat("^") { base.power(&self.signed()?) } else { Ok(base) }
    }

    fn atom(&mut self) -> Result<Number> {
        if self.eat("(") {
            return self.enclosed(false, Self::sum);
        }
        self.rest = self.rest.trim_start();
        if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return self.literal();
        }
        let name = self.take_while(char::is_alphanumeric);
        if name.is_empty() {
            Err(self.expected("a number"))
        } else if self.eat("(") {
            self.call(name)
        } else {
            functions::constant(name)
        }
    }

    fn call(&mut self, name: &str) -> Result<Number> {
        let optional = functions::has_optional_argument(name);
        let is_list = optional || functions::needs_several_arguments(name);
        if is_list {
            refuse_unclear_commas(self.rest, optional)?;
        }
        let arguments = self.enclosed(is_list, |parser| {
            let mut arguments = vec![parser.sum()?];
            while parser.eat(",") {
                // Folding as it reads keeps a long list within the memory and time limits.
                if arguments.len() == 2 && functions::folds(name) {
                    arguments = vec![functions::call(name, &arguments)?];
                } else if arguments.len() == 3 {
                    return Err(parser.expected("no more arguments"));
                }
                arguments.push(parser.sum()?);
            }
            Ok(arguments)
        })?;
        functions::call(name, &arguments)
    }

    /// Reads up to and including the parenthesis that closes the one just read.
    fn enclosed<T>(&mut self, in_list: bool, read: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.in_list, in_list);
        let inside = read(self)?;
        self.in_list = outer;
        if self.eat(")") { Ok(inside) } else { Err(self.expected("an operator or `)`")) }
    }

    fn literal(&mut self) -> Result<Number> {
        for (prefix, base) in [("0x", 16), ("0o", 8), ("0b", 2)] {
            if self.eat(prefix) {
                let digits = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
                return Number::whole(parse_digits(digits, base)?.into());
            }
        }
        let start = self.rest;
        loop {
            self.take_while(|c| c.is_ascii_digit() || c == '.' || c == '_');
            let joiners: &[&str] = &[",", "e", "e-", "e+"][usize::from(self.in_list)..];
            let mut continuations = joiners.iter().filter_map(|mark| self.rest.strip_prefix(mark));
            match continuations.find(|after| after.starts_with(|c: char| c.is_ascii_digit())) {
                Some(after) => self.rest = after,
                None => break,
            }
        }
        let decimal = Decimal::parse(&start[..start.len() - self.rest.len()], MAX_DIGITS)?;
        let scale = Number::Exact(power_of_ten(decimal.places).into());
        Number::whole(decimal.in_units_of(decimal.places))?.divide(&scale)
    }

    fn eat(&mut self, token: &str) -> bool {
        let after = self.rest.trim_start().strip_prefix(token);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn expected(&self, what: &str) -> Failure {
        let next: String = self.rest.trim().chars().take(20).collect();
        let place = if next.is_empty() { "the end".to_owned() } else { format!("`{next}`") };
        Failure::bad_input(format!(
            "Expected {what} at {place}. Write every operator and parenthesis, as in 2*(pi+1)."
        ))
    }
}

/// Refuses `max(1,000, 2)` and `round(1,234)`, but not `gcd(12,180)`, which reads only one way.
/// `text` starts just inside the call.
fn refuse_unclear_commas(text: &str, one_argument_will_do: bool) -> Result<()> {
    let (mut depth, mut grouping, mut spaced, mut padded) = (0, false, false, false);
    for (at, character) in text.char_indices() {
        match character {
            '(' => depth += 1,
            ')' if depth == 0 => break,
            ')' => depth -= 1,
            ',' if depth == 0 => {
                let after = &text[at + 1..];
                let groups = text[..at].ends_with(|c: char| c.is_ascii_digit())
                    && after.bytes().take_while(u8::is_ascii_digit).count() == 3;
                grouping |= groups;
                padded |= groups && after.starts_with('0');
                spaced |= after.starts_with(' ');
            }
            _ => {}
        }
    }
    if grouping && (spaced || padded || one_argument_will_do) {
        return Err(Failure::bad_input(
            "A comma in a function's arguments could group thousands or separate two numbers. \
             Drop the thousands separators, and put a space after each other comma.",
        ));
    }
    Ok(())
}
