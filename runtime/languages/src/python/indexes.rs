//! The user's indexes, for a uv that runs in a jail and can read none of its settings.
//!
//! Without them it would take a package from PyPI that only has the name of a private one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::Value;

use super::manifest::Manifest;
use crate::registry::without_credentials;

type Variables = BTreeMap<String, String>;

/// In the order in which uv prefers them.
pub fn settings_files(variables: &Variables) -> Vec<PathBuf> {
    if let Some(file) = variables.get("UV_CONFIG_FILE") {
        return vec![file.into()];
    }
    let home = variables.get("HOME").map(|home| format!("{home}/.config"));
    let folders =
        variables.get("XDG_CONFIG_HOME").cloned().or(home).into_iter().chain(["/etc".into()]);
    folders.map(|folder| format!("{folder}/uv/uv.toml").into()).collect()
}

/// The variables that name the same indexes as the user's variables and settings, with no login.
pub fn as_variables(variables: &Variables, settings: &[Manifest]) -> Variables {
    let words = |names: &[&str]| -> Vec<&str> {
        let values = names.iter().filter_map(|name| variables.get(*name));
        values.flat_map(|value| value.split([' ', ','])).filter(|word| !word.is_empty()).collect()
    };
    let mut default = words(&["UV_DEFAULT_INDEX", "UV_INDEX_URL"]);
    let (mut others, mut links) =
        (words(&["UV_INDEX", "UV_EXTRA_INDEX_URL"]), words(&["UV_FIND_LINKS"]));
    for file in settings {
        for index in file.get("index").and_then(Value::as_array).into_iter().flatten() {
            let is = |key| index.get(key).and_then(Value::as_bool) == Some(true);
            let url = index.get("url").and_then(Value::as_str).filter(|_| !is("explicit"));
            if is("default") { default.extend(url) } else { others.extend(url) }
        }
        default.extend(file.text("index-url"));
        others.extend(file.strings("extra-index-url"));
        links.extend(file.strings("find-links"));
    }
    default.truncate(1);
    let lists = [
        ("UV_DEFAULT_INDEX", default, " "),
        ("UV_INDEX", others, " "),
        ("UV_FIND_LINKS", links, ","),
    ];
    let variable = |(name, urls, gap): (&str, Vec<&str>, &str)| {
        (name.to_owned(), urls.into_iter().map(without_login).collect::<Vec<_>>().join(gap))
    };
    lists.into_iter().filter(|(_, urls, _)| !urls.is_empty()).map(variable).collect()
}

/// An index may have a name in front, as in `own=https://…`.
fn without_login(index: &str) -> String {
    let start = index.find("://").and_then(|end| index[..end].find('=')).map_or(0, |at| at + 1);
    index[..start].to_owned() + &without_credentials(&index[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_index_of_the_user_is_passed_on_and_no_login_is() {
        let file = r#"
            index-url = "https://old.example"
            find-links = ["https://links.example"]
            index = [
                {url = "https://me:pw@main.example", default = true},
                {url = "https://extra.example"},
                {url = "https://only-if-named.example", explicit = true},
            ]
        "#;
        let variables = [("UV_INDEX".into(), "own=https://token@own.example/a@b".into())].into();
        let found = as_variables(&variables, &[Manifest::read(file).unwrap()]);
        let expected = [
            ("UV_DEFAULT_INDEX", "https://main.example"),
            ("UV_FIND_LINKS", "https://links.example"),
            ("UV_INDEX", "own=https://own.example/a@b https://extra.example"),
        ];
        assert_eq!(Vec::from_iter(found.iter().map(|(name, is)| (&**name, &**is))), expected);
    }
}
