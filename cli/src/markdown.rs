//! The pieces of the generated references.

use toolmend_core::text::one_line;

/// One line of text in which `code` stays code and nothing else is markup.
pub fn text(text: &str) -> String {
    let line = one_line(text, usize::MAX);
    if line.contains("``") || line.matches('`').count() % 2 == 1 {
        return escape(&line);
    }
    let pieces = line.split('`').zip([false, true].into_iter().cycle());
    pieces.map(|(piece, is_code)| if is_code { code(piece) } else { escape(piece) }).collect()
}

pub fn code(text: &str) -> String {
    let line = one_line(text, usize::MAX);
    if line.contains('`') { escape(&line) } else { format!("`{line}`") }
}

/// Its cells are Markdown already.
pub fn table<const N: usize>(header: [&str; N], rows: &[[String; N]]) -> String {
    let line = |cells: [&str; N]| {
        format!("| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    };
    let rows = rows.iter().map(|row| line(row.each_ref().map(String::as_str)));
    [line(header), line(["---"; N])].into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}

fn escape(text: &str) -> String {
    let (mut escaped, mut in_word) = (String::new(), false);
    for character in text.chars() {
        if "\\`*[]<>#&~".contains(character) || (character == '_' && !in_word) {
            escaped.push('\\');
        }
        escaped.push(character);
        in_word = character.is_alphanumeric();
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_spans_survive_as_markup() {
        assert_eq!(text("# <b>\n[a](b) `<c>` _d_e"), r"\# \<b\> \[a\](b) `<c>` \_d_e");
        assert_eq!(text("`a` `<b>"), r"\`a\` \`\<b\>");
        assert_eq!(table(["A"], &[[code("x|y")]]), "| A |\n| --- |\n| `x\\|y` |");
    }
}
