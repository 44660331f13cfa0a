use library::testing::{Harness, run_cases};
use library::{Kind, Value, json};
use num_bigint::BigUint;

use crate::bases::base_convert;
use crate::calculator::calculator;
use crate::numeral::Numeral;
use crate::pack;
use crate::primes::{factorize, prime_check};
use crate::random::random_number;
use crate::units::{unit_convert, units};

fn numeral(value: impl ToString) -> Numeral {
    Numeral(value.to_string())
}

#[test]
fn cases() {
    run_cases(pack());
}

#[test]
fn bases_round_trip() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let number = rng.i128(..) >> rng.u32(..128);
        let (first, second) = (rng.u32(2..=36), rng.u32(2..=36));
        let there = base_convert(numeral(number), 10, first).unwrap();
        assert_eq!(i128::from_str_radix(&there, first), Ok(number));
        let onward = base_convert(numeral(there.to_uppercase()), first, second).unwrap();
        assert_eq!(base_convert(numeral(onward), second, 10).unwrap(), number.to_string());
    }
}

#[test]
fn arithmetic_agrees_with_machine_integers() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let (a, b) = (i128::from(rng.i64(..)), i128::from(rng.i32(..)));
        let c = i128::from(rng.u32(1..));
        let check = |expression: String, expected: i128| {
            assert_eq!(
                calculator(expression.clone()).unwrap(),
                expected.to_string(),
                "{expression}"
            );
        };
        check(format!("{a} + {b} * {c} - {c}^2"), a + b * c - c * c);
        check(format!("{a} // {c}"), a.div_euclid(c));
        check(format!("{a} % {c}"), a.rem_euclid(c));
        check(format!("({a} / {c} + {b}) * {c}"), a + b * c);
    }
}

#[test]
fn factors_are_ascending_primes_whose_product_is_the_number() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..40 {
        let number: BigUint =
            (0..rng.usize(1..7)).map(|_| BigUint::from(rng.u32(1..1 << 22))).product();
        let answer = factorize(numeral(&number)).unwrap();
        let factors = answer["factors"].as_array().unwrap().iter();
        let factors: Vec<BigUint> = factors.map(|f| f.as_str().unwrap().parse().unwrap()).collect();
        assert!(factors.is_sorted(), "{answer}");
        assert!(factors.iter().all(|f| prime_check(numeral(f)).unwrap()["prime"] == true));
        assert_eq!(factors.iter().product::<BigUint>(), number);
    }
}

#[test]
fn every_unit_converts_there_and_back_under_its_own_name() {
    for unit in units() {
        let other = units().find(|other| other.quantity == unit.quantity).unwrap();
        let there = unit_convert(numeral(700), unit.name.into(), other.name.into()).unwrap();
        assert_eq!(there["from_unit"], unit.name);
        let back = unit_convert(numeral(&there["value"]), other.name.into(), unit.name.into());
        assert!((back.unwrap()["value"].as_f64().unwrap() - 700.0).abs() < 1e-9, "{}", unit.name);
    }
}

#[test]
fn random_numbers_reach_both_bounds_and_nothing_beyond() {
    fastrand::seed(4);
    let draws = (0..200).map(|_| random_number(numeral(-0.1), numeral(0.2)).unwrap());
    let seen: std::collections::BTreeSet<String> = draws.collect();
    assert_eq!(Vec::from_iter(seen), ["-0.1", "0", "0.1", "0.2"]);
}

#[test]
fn a_hard_factorisation_stops_and_reports_what_it_found() {
    let mersenne = |exponent: u32| (BigUint::from(1u8) << exponent) - 1u8;
    let hard = mersenne(107) * mersenne(127);
    let problem = factorize(numeral(&hard * 6u8)).unwrap_err().to_string();
    assert!(problem.contains("[2, 3]") && problem.contains(&hard.to_string()), "{problem}");
}

#[test]
fn deep_nesting_is_refused_and_a_long_flat_sum_is_not() {
    for deep in ["(".repeat(9000), "-".repeat(9000), "2^".repeat(9000), "abs(".repeat(9000)] {
        assert!(calculator(deep + "1").unwrap_err().to_string().contains("100 levels"));
    }
    assert_eq!(calculator("1+".repeat(9000) + "1").unwrap(), "9001");
}

fn awkward_expression(rng: &mut fastrand::Rng, depth: u32) -> String {
    let atoms = "0 1 -1 2 0.5 -2.5 7 1e308 1e-308 1e400 9223372036854775808 pi 1,000 0x é . ( )";
    let functions = "sqrt cbrt floor round exp ln log tan asin sinh max gcd lcm comb perm pow";
    let mut pick = |list: &'static str| rng.choice(Vec::from_iter(list.split(' '))).unwrap();
    let (atom, function, operator) = (pick(atoms), pick(functions), pick("+ - * / // % ^ !^ ,"));
    if depth == 0 {
        return atom.to_owned();
    }
    let [a, b] = [(); 2].map(|()| awkward_expression(rng, depth - 1));
    match rng.u8(..5) {
        0 => a,
        1 => format!("{function}({a})"),
        2 => format!("{function}({a}, {b})"),
        _ => format!("({a} {operator} {b})"),
    }
}

#[test]
fn no_argument_panics_a_tool() {
    let harness = Harness::new(pack());
    let mut rng = fastrand::Rng::with_seed(5);
    for tool in harness.tools() {
        let name = tool["name"].as_str().unwrap();
        for _ in 0..if name == "calculator" { 800 } else { 50 } {
            let mut arguments = json!({});
            for (key, schema) in tool["inputSchema"]["properties"].as_object().unwrap() {
                let depth = if key == "expression" { rng.u32(..3) } else { 0 };
                let text = awkward_expression(&mut rng, depth);
                arguments[key] = match schema["type"].as_str().expect("a single type") {
                    "integer" => rng.u32(..40).into(),
                    "array" => json!([text, rng.i64(..), rng.f64()]),
                    _ if key.ends_with("unit") => rng.choice(["nm", "ly", "°F", "K", "é"]).into(),
                    _ => Value::from(text),
                };
            }
            let reply = harness.call(name, arguments.clone());
            assert_ne!(reply.failure, Some(Kind::Defect), "{arguments}: {}", reply.text);
        }
    }
}
