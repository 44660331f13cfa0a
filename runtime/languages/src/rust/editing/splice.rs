//! Puts the functions of a model's reply in the places of those with the same names.

use std::ops::Range;

use quote::ToTokens;
use toolmend_core::tree::Tree;

use super::functions::parse;
use crate::editing::Function;

/// Returns the names of what changed. `shown[0]` is the tool.
pub fn apply(tree: &mut Tree, shown: &[Function], blocks: &[&str]) -> Result<Vec<String>, String> {
    let mut written: Vec<(Function, &str)> = Vec::new();
    for block in blocks {
        for new in parse("", block) {
            // A model may quote the old code before or after its fix.
            let repeats_old =
                shown.iter().any(|old| old.name == new.name && same(&old.plain, &new.plain));
            if !repeats_old {
                written.retain(|(earlier, _)| earlier.name != new.name);
                written.push((new, block));
            }
        }
    }

    let mut edits: Vec<(&str, Range<usize>, String)> = Vec::new();
    let mut changed = Vec::new();
    for (new, block) in &written {
        let Some(old) = shown.iter().find(|old| old.name == new.name) else { continue };
        let (place, text) = match (&old.body, &new.body) {
            // The tool's own signature is its public interface, with attributes that were not shown.
            (Some((old_body, before)), Some((body, after)))
                if old.name == shown[0].name && before == after =>
            {
                (old_body.clone(), &block[body.clone()])
            }
            _ => (old.span.clone(), &block[new.span.clone()]),
        };
        let current = &tree.text(&old.path).unwrap_or_default()[place.clone()];
        if !same(current, text) {
            let private = current.starts_with("pub ") && !text.starts_with("pub");
            edits.push((&old.path, place, format!("{}{text}", if private { "pub " } else { "" })));
            changed.push(format!("`{}`", old.name));
        }
    }
    if edits.is_empty() {
        let has_code = blocks.iter().any(|block| !parse("", block).is_empty());
        return Err(if has_code {
            "it changes none of the functions"
        } else {
            "it holds no whole Rust function"
        }
        .into());
    }

    let home = &shown[0].path;
    let existing = parse(home, tree.text(home).unwrap_or_default());
    for (new, block) in &written {
        let is_used = written
            .iter()
            .any(|(user, _)| user.name != new.name && user.mentions.contains(&new.name));
        if is_used && !shown.iter().chain(&existing).any(|old| old.name == new.name) {
            let end = existing
                .iter()
                .find(|old| old.name == shown[0].name)
                .map_or(0, |tool| tool.span.end);
            edits.push((home, end..end, format!("\n\n{}", &block[new.span.clone()])));
        }
    }
    edits.sort_by_key(|(_, place, _)| std::cmp::Reverse(place.start));
    for (path, place, text) in edits {
        let mut file = tree.text(path).unwrap_or_default().to_owned();
        let is_crlf = file.matches("\r\n").count() * 2 > file.matches('\n').count();
        let text = text.replace("\r\n", "\n").replace('\n', if is_crlf { "\r\n" } else { "\n" });
        file.replace_range(place, &text);
        tree.write(path, file);
    }
    Ok(changed)
}

/// Equal but for comments, layout and `pub`.
fn same(left: &str, right: &str) -> bool {
    let tokens = |text: &str| {
        let code: Vec<_> =
            text.lines().filter(|line| !line.trim_start().starts_with("///")).collect();
        let tokens = code.join("\n").parse::<proc_macro2::TokenStream>().ok()?;
        Some(tokens.into_token_stream().to_string().trim_start_matches("pub ").to_owned())
    };
    tokens(left) == tokens(right)
}

#[cfg(test)]
mod tests {
    use super::super::functions::behind;
    use super::*;

    const FILE: &str = "/// Doubles.
#[tool(pure)]
pub fn double(
    /// A number.
    n: i64,
) -> i64 {
    times(n) // é
}

fn times(n: i64) -> i64 { n.abs() * 3 }

fn abs() {}
";

    fn splice(reply: &str) -> Result<String, String> {
        let mut tree = Tree::default();
        tree.write("tools/p/src/main.rs", FILE);
        let shown = behind(&tree, "tools/p", "double");
        let plain: Vec<_> = shown.iter().map(|function| &function.plain).collect();
        assert_eq!(
            plain,
            [
                "/// Doubles.\npub fn double(n: i64) -> i64 {\n    times(n) // é\n}",
                "fn times(n: i64) -> i64 { n.abs() * 3 }"
            ]
        );
        apply(&mut tree, &shown, &toolmend_core::text::fenced_blocks(reply, &["rust"]))?;
        Ok(tree.text("tools/p/src/main.rs").unwrap().to_owned())
    }

    #[test]
    fn a_helper_is_replaced_and_examples_are_left_out() {
        let spliced =
            splice("So:\n```rust\nfn times(n: i64) -> i64 { n * 2 }\nfn main() { times(1); }\n```");
        assert_eq!(spliced.unwrap(), FILE.replace("n.abs() * 3", "n * 2"));
    }

    #[test]
    fn the_tool_keeps_its_signature_and_gains_new_helpers() {
        let spliced = splice(
            "```rust\nfn double(n: i32) -> i32 { two(n) }\nfn two(n: i64) -> i64 { n + n }\n```",
        );
        let expected = FILE
            .replace("{\n    times(n) // é\n}", "{ two(n) }\n\nfn two(n: i64) -> i64 { n + n }");
        assert_eq!(spliced.unwrap(), expected);
    }

    #[test]
    fn a_file_with_crlf_keeps_it() {
        let mut tree = Tree::from_iter([("tools/p/src/main.rs", FILE.replace('\n', "\r\n"))]);
        let shown = behind(&tree, "tools/p", "double");
        apply(&mut tree, &shown, &["fn times(n: i64) -> i64 {\n    n * 2\n}\n"]).unwrap();
        let expected = FILE.replace("{ n.abs() * 3 }", "{\n    n * 2\n}").replace('\n', "\r\n");
        assert_eq!(tree.text("tools/p/src/main.rs").unwrap(), expected);
    }

    #[test]
    fn prose_and_unchanged_code_are_unusable() {
        assert!(splice("Use 2.").unwrap_err().contains("no whole Rust function"));
        assert!(
            splice("```rust\nfn times(n: i64) -> i64 {\n n.abs()*3 // ok\n}\n```")
                .unwrap_err()
                .contains("changes none")
        );
    }
}
