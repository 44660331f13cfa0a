//! Poetry's own table of dependencies, in the standard form.

use anyhow::{Result, bail};
use toml::Value;

use super::declared::Declared;

pub(super) fn read(poetry: &Value) -> Result<Declared> {
    let text = |key: &str| poetry.get(key).and_then(Value::as_str).map(str::to_owned);
    let mut declared =
        Declared { name: text("name"), version: text("version"), ..Declared::default() };
    declared.links.extend(text("repository").map(|url| ("Repository".to_owned(), url)));
    for (name, target) in entries(poetry.get("scripts")) {
        declared.scripts.extend(target.as_str().map(|target| (name.clone(), target.to_owned())));
    }
    for (name, wanted) in entries(poetry.get("dependencies")) {
        if name == "python" {
            declared.python = wanted.as_str().map(range).filter(|range| !range.is_empty());
        } else if wanted.get("optional").and_then(Value::as_bool) != Some(true) {
            declared.dependencies.push(requirement(name, wanted)?);
        }
    }
    let groups = ["dev", "test"].map(|group| poetry.get("group")?.get(group)?.get("dependencies"));
    let for_tests = groups.into_iter().chain([poetry.get("dev-dependencies")]).flat_map(entries);
    for needed in for_tests.filter_map(|(name, wanted)| requirement(name, wanted).ok()) {
        declared.extras.entry("dev".to_owned()).or_default().push(needed);
    }
    Ok(declared)
}

fn entries(table: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> {
    table.and_then(Value::as_table).into_iter().flatten()
}

fn requirement(name: &str, wanted: &Value) -> Result<String> {
    let text = |key: &str| wanted.get(key).and_then(Value::as_str);
    // A list has one range for each kind of machine, and uv can choose among them itself.
    let Some(versions) = wanted.as_str().or(text("version")).or(wanted.is_array().then_some("*"))
    else {
        bail!("it takes {name} from no index. Name a published version in its pyproject.toml");
    };
    let extras = wanted.get("extras").and_then(Value::as_array).into_iter().flatten();
    let extras = extras.filter_map(Value::as_str).collect::<Vec<_>>().join(",");
    let extras = if extras.is_empty() { extras } else { format!("[{extras}]") };

    let pythons = text("python").map(range).unwrap_or_default();
    let pythons = pythons.split(',').filter_map(|clause| {
        let (operator, version) = clause.split_at(clause.find(|c: char| c.is_ascii_digit())?);
        Some(format!("python_version {operator} '{version}'"))
    });
    let markers: Vec<_> = pythons.chain(text("markers").map(|own| format!("({own})"))).collect();
    let separator = if markers.is_empty() { "" } else { "; " };
    Ok(format!("{name}{extras}{}{separator}{}", range(versions), markers.join(" and ")))
}

/// `^1.2` is `>=1.2,<2`, and `~1.2` is `>=1.2,<1.3`. The standard form has no "or".
fn range(poetry: &str) -> String {
    let clause = |clause: &str| {
        let version = clause.trim_start_matches(['^', '~']).trim();
        let numbers: Vec<u64> = version.split('.').map_while(|part| part.parse().ok()).collect();
        let last = numbers.len().saturating_sub(1);
        let raised = match clause.chars().next()? {
            '*' => return None,
            '^' => numbers.iter().position(|&number| number != 0).unwrap_or(last),
            '~' if !clause.starts_with("~=") => last.min(1),
            '0'..='9' => return Some(format!("=={clause}")),
            _ => return Some(clause.replace(' ', "")),
        };
        let kept: String = numbers[..raised].iter().map(|number| format!("{number}.")).collect();
        Some(format!(">={version},<{kept}{}", numbers.get(raised)?.saturating_add(1)))
    };
    let clauses = poetry.split(',').filter(|_| !poetry.contains('|'));
    clauses.filter_map(|text| clause(text.trim())).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    #[test]
    fn poetrys_ranges_become_standard_ones() {
        for (poetry, standard) in [
            ("^1.2.3", ">=1.2.3,<2"),
            ("^0.4.1", ">=0.4.1,<0.5"),
            ("~1.2.3", ">=1.2.3,<1.3"),
            ("~=1.2", "~=1.2"),
            ("1.2.*", "==1.2.*"),
            (">= 1, < 3", ">=1,<3"),
            ("*", ""),
            ("^1 || ^2", ""),
        ] {
            assert_eq!(super::range(poetry), standard);
        }
    }
}
