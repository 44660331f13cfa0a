mod format;
mod functions;
mod number;
mod parser;

use library::{Failure, Result, tool};

pub use self::format::decimal_text;
use self::number::Number;

const MAX_EXPRESSION_BYTES: usize = 200_000;

/// Evaluates an arithmetic expression. Integers (to 100,000 digits) and decimals are exact;
/// a decimal that never ends is rounded, and irrational results have 15 significant digits.
///
/// - Operators: + - * / and ^ or ** (power), // (floor division), % (remainder, with the
///   divisor's sign), ! (factorial).
/// - Functions: sqrt cbrt abs floor ceil trunc round(x, places) exp ln log10 log2 log(x, base)
///   sin cos tan asin acos atan atan2 sinh cosh tanh (in radians) radians degrees hypot min max
///   gcd lcm factorial comb perm mod pow(x, y) pow(x, y, modulus).
/// - Constants: pi, tau, e.
#[tool(pure)]
pub fn calculator(
    /// For example (2^64 + 1) % 7 or sqrt(2) * sin(pi / 4).
    expression: String,
) -> Result<String> {
    if expression.len() > MAX_EXPRESSION_BYTES {
        return Err(Failure::bad_input(format!(
            "The expression is over the limit of {MAX_EXPRESSION_BYTES} bytes. Split it."
        )));
    }
    Ok(match parser::evaluate(&expression)? {
        Number::Exact(value) => decimal_text(&value),
        Number::Approximate(value) => format::float_text(value),
    })
}
