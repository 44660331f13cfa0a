//! Turns away a request for a grant that could not give what its author means.

use toolmend_core::case::WORKSPACE;
use toolmend_core::refusal::Refusal;
use toolmend_core::request::Request;
use toolmend_sandbox::{REPOSITORY, TOOLCHAINS};

pub fn check(request: &Request, packs: &[String]) -> Result<(), Refusal> {
    for (pack, grants) in &request.grants {
        let refuse = |grant: &str, why: &str| {
            Err(Refusal::BadGrant { pack: pack.clone(), grant: grant.into(), why: why.into() })
        };
        if !packs.contains(pack) {
            return refuse(
                &grants.brief().to_string(),
                "names no pack. Give the pack's folder name",
            );
        }
        for path in grants.read.iter().chain(&grants.write) {
            problem_with(path).map_or(Ok(()), |why| refuse(path, why))?;
        }
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if let Some(name) = grants.env.iter().find(|name| !is_name(name)) {
            return refuse(name, "is not the name of a variable");
        }
    }
    Ok(())
}

fn problem_with(path: &str) -> Option<&'static str> {
    let rest = [WORKSPACE, "~", ""].iter().find_map(|start| {
        path.strip_prefix(start)
            .filter(|rest| rest.starts_with('/') || (rest.is_empty() && !start.is_empty()))
    });
    match rest {
        _ if [TOOLCHAINS, REPOSITORY].contains(&path) => None,
        _ if path.starts_with("{data}") => {
            Some("is not needed: a pack may always use its own data")
        }
        None => Some(
            "would start at the toolbox, not at the agent's project. Begin it with \
             \"{workspace}\" for that, or with \"/\" or \"~/\"",
        ),
        Some(rest) if rest.contains(['*', '$', '{']) => {
            Some("is not expanded. Name a folder, which includes all that is inside it")
        }
        Some(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_grant_must_name_a_pack_and_a_place() {
        for (grants, problem) in [
            (
                json!({"p": {"read": ["{workspace}", "{workspace}/a", "~", "~/a", "/a"], "env": ["A_1"]}}),
                "",
            ),
            (json!({"p": {"read": ["."]}}), "would start at the toolbox"),
            (json!({"p": {"write": ["workspace"]}}), "would start at the toolbox"),
            (json!({"p": {"read": ["$HOME/a"]}}), "would start at the toolbox"),
            (json!({"p": {"read": [""]}}), "would start at the toolbox"),
            (json!({"p": {"read": ["{workspace}/**"]}}), "is not expanded"),
            (json!({"p": {"write": ["{data}"]}}), "is not needed"),
            (json!({"p": {"env": ["A=1"]}}), "not the name of a variable"),
            (json!({"q": {"network": true}}), "names no pack"),
        ] {
            let request = serde_json::from_value(json!({"grants": grants})).unwrap();
            let found =
                check(&request, &["p".into()]).err().map(|it| it.to_string()).unwrap_or_default();
            assert!(
                found.contains(problem) && found.is_empty() == problem.is_empty(),
                "{grants}: {found}"
            );
        }
    }
}
