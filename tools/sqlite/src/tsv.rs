//! Rows as tab-separated text, one line a row, with NULL distinct from any text.

use rusqlite::types::ValueRef;
use rusqlite::{Params, Row, Statement};

use crate::database::{Reading, bad_input};

const MAX_BYTES: usize = 16 << 20;

pub fn table(statement: &mut Statement<'_>, params: impl Params) -> Reading {
    page(statement, params, 0, usize::MAX)
}

/// A header, then up to `limit` rows from `offset` on, then a note if more follow.
pub fn page(
    statement: &mut Statement<'_>,
    params: impl Params,
    offset: usize,
    limit: usize,
) -> Reading {
    let mut out = String::new();
    for name in statement.column_names() {
        push_text(&mut out, name.as_bytes());
        out.push('\t');
    }
    end_line(&mut out);

    let mut rows = statement.query(params)?;
    for index in 0.. {
        let Some(row) = rows.next()? else { break };
        let Some(shown) = usize::checked_sub(index, offset) else { continue };
        let row_start = out.len();
        if shown == limit || !push_row(&mut out, row)? {
            if shown == 0 {
                return Err(bad_input(format!(
                    "One row is over the limit of {} MB. Select fewer columns, or use substr().",
                    MAX_BYTES >> 20
                )));
            }
            out.truncate(row_start);
            out += &format!("[More rows follow. Go on with offset={index}.]\n");
            break;
        }
    }
    Ok(out)
}

/// Whether the row fitted.
fn push_row(out: &mut String, row: &Row<'_>) -> rusqlite::Result<bool> {
    for column in 0..row.as_ref().column_count() {
        match row.get_ref(column)? {
            ValueRef::Null => out.push_str("NULL"),
            ValueRef::Text(b"NULL") => out.push_str("\\NULL"),
            ValueRef::Text(text) => push_text(out, text),
            ValueRef::Integer(integer) => out.push_str(&integer.to_string()),
            ValueRef::Real(real) => out.push_str(&format!("{real:?}")),
            ValueRef::Blob(blob) => out.extend(["x'", &hex::encode(blob), "'"]),
        }
        if out.len() > MAX_BYTES {
            return Ok(false);
        }
        out.push('\t');
    }
    end_line(out);
    Ok(true)
}

/// Turns the last cell's tab into a line break.
fn end_line(out: &mut String) {
    out.pop();
    out.push('\n');
}

/// Backslashes, control characters and bytes that are not UTF-8 are escaped.
fn push_text(out: &mut String, text: &[u8]) {
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character == '\\' || character.is_control() {
                out.extend(character.escape_default());
            } else {
                out.push(character);
            }
        }
        out.extend(chunk.invalid().escape_ascii().map(char::from));
    }
}
