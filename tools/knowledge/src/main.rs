//! Tools that look up words, countries and trivia.

mod countries;
mod dictionary;
mod related_words;
mod trivia;

use std::process::ExitCode;

use library::Pack;

fn pack() -> Pack {
    library::pack![
        dictionary::dictionary_lookup,
        related_words::thesaurus,
        related_words::rhymes,
        trivia::random_joke,
        trivia::cat_fact,
        trivia::random_quote,
        trivia::random_useless_fact,
        countries::country_info
    ]
}

fn main() -> ExitCode {
    pack().serve()
}

#[cfg(test)]
mod tests;
