use std::time::Instant;

use library::{Failure, Result, Value, context, json, tool};
use num_bigint::{BigInt, BigUint};
use num_integer::Integer;
use num_prime::{PrimalityTestConfig, nt_funcs};
use num_traits::{One, ToPrimitive, Zero};

use crate::limits::WORK_TIME;
use crate::numeral::{Numeral, power_of_ten, too_long};

const MAX_DIGITS: usize = 1000;
const TRIAL_DIVISORS: u64 = 10_000;

/// Steps of the search that share one greatest common divisor, which costs far more than a step.
const BATCH: u64 = 256;

/// Says whether a whole number of up to 1000 digits is prime. The answer is proved below 2^64;
/// above, a prime has passed the Baillie-PSW test, which no known composite does.
#[tool(pure)]
pub fn prime_check(
    /// The number, in a string so that no digit is lost.
    number: Numeral,
) -> Result<Value> {
    let number = bounded(&number)?.to_biguint().unwrap_or_default();
    let prime = is_prime(&number);
    let mut answer = json!({"prime": prime});
    if prime && number.bits() > 64 {
        answer["note"] = "Passed the Baillie-PSW test, which is not a proof above 2^64.".into();
    }
    Ok(answer)
}

/// Splits a positive whole number into its prime factors, listed in ascending order with
/// repeats. Gives up after 3 seconds, which happens when two factors exceed about 12 digits.
#[tool(pure)]
pub fn factorize(
    /// The number, in a string so that no digit is lost.
    number: Numeral,
) -> Result<Value> {
    let Some(number) = bounded(&number)?.to_biguint().filter(|number| !number.is_zero()) else {
        return Err(Failure::bad_input(
            "Only a positive number has prime factors. Give 1 or more.",
        ));
    };
    let deadline = Instant::now() + WORK_TIME;
    let (mut factors, rest) = divide_out_small_primes(number);
    let mut pending = vec![rest];
    while let Some(part) = pending.pop() {
        if let Some(small) = part.to_u64() {
            for (prime, times) in nt_funcs::factorize64(small) {
                factors.extend(std::iter::repeat_n(prime.into(), times));
            }
        } else if is_prime(&part) {
            factors.push(part);
        } else if let Some(divisor) = find_divisor(&part, deadline) {
            pending.extend([part / &divisor, divisor]);
        } else {
            pending.push(part);
            return Err(too_hard(factors, &pending));
        }
    }
    Ok(json!({"factors": ascending(factors)}))
}

fn bounded(number: &Numeral) -> Result<BigInt> {
    let number = number.integer()?;
    if number >= power_of_ten(MAX_DIGITS) { Err(too_long(MAX_DIGITS)) } else { Ok(number) }
}

fn is_prime(number: &BigUint) -> bool {
    nt_funcs::is_prime(number, Some(PrimalityTestConfig::bpsw())).probably()
}

fn divide_out_small_primes(mut number: BigUint) -> (Vec<BigUint>, BigUint) {
    let mut factors = Vec::new();
    for divisor in 2..TRIAL_DIVISORS {
        while (&number % divisor).is_zero() {
            number /= divisor;
            factors.push(divisor.into());
        }
    }
    (factors, number)
}

/// A proper divisor. `num_prime` has a search too, but it cannot be stopped.
fn find_divisor(composite: &BigUint, deadline: Instant) -> Option<BigUint> {
    // The rho method is at its worst on the power of a large prime.
    for exponent in [2, 3, 5, 7] {
        let root = composite.nth_root(exponent);
        if root.pow(exponent) == *composite {
            return Some(root);
        }
    }
    let mut attempts = (1..).map_while(|offset| pollard_rho(composite, offset, deadline));
    attempts.find(|divisor| divisor != composite)
}

/// Brent's variant. Gives a divisor above 1, which by bad luck is `composite` itself.
fn pollard_rho(composite: &BigUint, offset: u32, deadline: Instant) -> Option<BigUint> {
    let advance = |x: &BigUint| (x * x + offset) % composite;
    let (mut hare, mut tortoise) = (BigUint::from(2u8), BigUint::ZERO);
    for batch in 1u64.. {
        if Instant::now() > deadline || context::is_cancelled() {
            break;
        }
        if batch.is_power_of_two() {
            tortoise = hare.clone();
        }
        let mut product = BigUint::one();
        for _ in 0..BATCH {
            hare = advance(&hare);
            let gap = if hare > tortoise { &hare - &tortoise } else { &tortoise - &hare };
            product = product * &gap % composite;
            if product.is_zero() {
                // This step completed the set of factors, so alone it holds some of them.
                return Some(gap.gcd(composite));
            }
        }
        let divisor = product.gcd(composite);
        if !divisor.is_one() {
            return Some(divisor);
        }
    }
    None
}

fn ascending(mut factors: Vec<BigUint>) -> Vec<String> {
    factors.sort();
    factors.iter().map(BigUint::to_string).collect()
}

fn too_hard(found: Vec<BigUint>, pending: &[BigUint]) -> Failure {
    let (found, rest) = (ascending(found).join(", "), pending.iter().product::<BigUint>());
    Failure::bad_input(format!(
        "Stopped after {WORK_TIME:?}, having found the prime factors [{found}]. The rest, {rest}, \
         is composite but too hard to split here. Use a factoring program such as PARI/GP."
    ))
}
