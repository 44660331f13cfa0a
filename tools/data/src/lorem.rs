use library::{Failure, Result, tool};

const MAX_WORDS: usize = 100_000;

const PASSAGE: &str = "Lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod \
    tempor incididunt ut labore et dolore magna aliqua. Ut enim ad minim veniam, quis nostrud \
    exercitation ullamco laboris nisi ut aliquip ex ea commodo consequat. Duis aute irure dolor \
    in reprehenderit in voluptate velit esse cillum dolore eu fugiat nulla pariatur. Excepteur \
    sint occaecat cupidatat non proident, sunt in culpa qui officia deserunt mollit anim id est \
    laborum.";

/// Gives placeholder text of an exact number of words: the traditional Lorem ipsum passage,
/// repeated as needed.
#[tool(pure)]
pub fn lorem_ipsum(#[default(50)] words: usize) -> Result<String> {
    if !(1..=MAX_WORDS).contains(&words) {
        return Err(Failure::bad_input(format!("Ask for 1 to {MAX_WORDS} words.")));
    }
    let text = PASSAGE.split(' ').cycle().take(words).collect::<Vec<_>>().join(" ");
    Ok(format!("{}.", text.trim_end_matches([',', '.'])))
}
