use library::{Failure, Result, Value, json, tool};

const MAX_DICE: usize = 1000;
const MAX_NOTATION_BYTES: usize = 200;

/// Picks one of the options at random, each as likely as any other.
#[tool(reads)]
pub fn random_choice(options: Vec<String>) -> Result<String> {
    fastrand::choice(options).ok_or_else(|| Failure::bad_input("Give at least one option."))
}

/// Flips a fair coin and answers heads or tails.
#[tool(reads)]
pub fn coin_flip() -> Result<String> {
    Ok(if fastrand::bool() { "heads" } else { "tails" }.to_owned())
}

/// Rolls dice and gives the total and each roll. A subtracted die's roll is listed as negative.
#[tool(reads)]
pub fn dice_roll(
    /// Dice and constants joined by + or -, such as d20, 2d6+3 or 1d8+2d4-1.
    #[default("1d6")]
    notation: String,
) -> Result<Value> {
    let terms = parse(&notation).ok_or_else(|| {
        Failure::bad_input(
            "That is not dice notation. Join dice and constants with + or -, as in d20, 2d6+3 \
             or 1d8+2d4-1. Rules such as keeping the highest are not supported.",
        )
    })?;
    let (mut rolls, mut modifier) = (Vec::new(), 0);
    for (sign, term) in terms {
        match term {
            Term::Constant(value) => modifier += sign * i64::from(value),
            Term::Dice { count, .. } if count as usize > MAX_DICE - rolls.len() => {
                return Err(Failure::bad_input(format!("Roll at most {MAX_DICE} dice at once.")));
            }
            Term::Dice { count, sides } => {
                rolls.extend((0..count).map(|_| sign * i64::from(fastrand::u32(1..=sides))));
            }
        }
    }
    let total = rolls.iter().sum::<i64>() + modifier;
    Ok(json!({"total": total, "rolls": rolls, "modifier": modifier}))
}

enum Term {
    Dice { count: u32, sides: u32 },
    Constant(u32),
}

/// Each term with its sign, if the notation is sound and has dice in it.
fn parse(notation: &str) -> Option<Vec<(i64, Term)>> {
    if notation.len() > MAX_NOTATION_BYTES {
        return None;
    }
    let notation = notation.to_lowercase().replace('−', "-").replace("d%", "d100 ");
    let signs = notation.matches(['+', '-']).map(|sign| if sign == "-" { -1 } else { 1 });
    let terms: Vec<Term> = notation.split(['+', '-']).map(parse_term).collect::<Option<_>>()?;
    let has_dice = terms.iter().any(|term| matches!(term, Term::Dice { .. }));
    has_dice.then(|| std::iter::once(1).chain(signs).zip(terms).collect())
}

fn parse_term(text: &str) -> Option<Term> {
    let Some((count, sides)) = text.split_once('d') else {
        return text.trim().parse().ok().map(Term::Constant);
    };
    let positive = |digits: &str| digits.trim().parse().ok().filter(|&number: &u32| number > 0);
    let count = if count.trim().is_empty() { 1 } else { positive(count)? };
    Some(Term::Dice { count, sides: positive(sides)? })
}
