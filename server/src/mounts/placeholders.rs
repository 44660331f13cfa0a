//! Fills in `${NAME}` and its relatives, as the hosts spell them.

use std::path::Path;

use anyhow::{Result, bail};
use toolmend_core::text::one_line;
use toolmend_runtime::settings::{Config, MountSettings};

pub struct Placeholders<'a> {
    pub config: &'a Config,
    pub workspace: &'a Path,
}

impl Placeholders<'_> {
    /// The same entry with all of them replaced.
    pub fn fill_entry(&self, entry: &MountSettings) -> Result<MountSettings> {
        let mut filled = entry.clone();
        for path in filled.command.iter_mut().chain(&mut filled.cwd) {
            let from_home = path.strip_prefix("~/").map(|rest| format!("${{userHome}}/{rest}"));
            *path = self.fill(from_home.as_ref().unwrap_or(path))?;
        }
        for text in filled.url.iter_mut().chain(&mut filled.oauth.client_secret) {
            *text = self.fill(text)?;
        }
        for value in filled.env.values_mut().chain(filled.headers.values_mut()) {
            // Gemini CLI takes `$NAME` and `$NAME/path`.
            let (first, rest) = value.split_at(value.find('/').unwrap_or(value.len()));
            let bare = first.strip_prefix('$').and_then(|name| self.config.variable(name));
            *value = bare.map_or_else(|| self.fill(value), |set| Ok(set.to_owned() + rest))?;
        }
        for (at, word) in filled.args.iter_mut().enumerate() {
            let is_script = at > 0 && entry.args[at - 1] == "-c";
            *word = self.fill_argument(entry, word, is_script)?;
        }
        for (name, value) in self.config.variables(&entry.env_vars) {
            filled.env.entry(name).or_insert(value);
        }
        Ok(filled)
    }

    pub fn fill(&self, template: &str) -> Result<String> {
        replace(&self.with_dollars(template), &|inside| {
            let (name, default) = name_and_default(inside)?;
            match (self.value(name), default) {
                (Some(value), _) => Ok(value),
                (None, Some(default)) => self.fill(default),
                (None, None) => bail!("set {} in the environment or in .env", one_line(name, 80)),
            }
        })
    }

    /// An argument may be a shell's line, so what its own variables could fill is left to it.
    fn fill_argument(&self, entry: &MountSettings, word: &str, is_script: bool) -> Result<String> {
        if !word.contains('}') {
            return Ok(word.to_owned());
        }
        replace(&self.with_dollars(word), &|inside| {
            let (name, default) = name_and_default(inside)?;
            let is_own = entry.env.get(name).is_some_and(|own| *own != format!("${{{name}}}"));
            let default =
                default.filter(|_| !is_script).map(|it| self.fill_argument(entry, it, false));
            let value = self.value(name).or(default.transpose()?);
            Ok(value.filter(|_| !is_own).unwrap_or_else(|| format!("${{{inside}}}")))
        })
    }

    /// OpenCode writes `{env:NAME}`. So may a script, which means no variable by it.
    fn with_dollars(&self, template: &str) -> String {
        let mut pieces = template.split("{env:");
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(start, |text, piece| {
            let is_set =
                piece.split_once('}').is_some_and(|(name, _)| self.config.variable(name).is_some());
            let dollar = if is_set && !text.ends_with('$') { "$" } else { "" };
            format!("{text}{dollar}{{env:{piece}")
        })
    }

    fn value(&self, name: &str) -> Option<String> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        match name {
            "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => {
                Some(text(self.workspace))
            }
            "workspaceFolderBasename" => Some(text(self.workspace.file_name()?.as_ref())),
            "userHome" => Some(text(&self.config.home()?)),
            "pathSeparator" | "/" => Some("/".into()),
            _ => self.config.variable(name).map(str::to_owned),
        }
    }
}

fn name_and_default(inside: &str) -> Result<(&str, Option<&str>)> {
    if ["input:", "command:", "config:"].iter().any(|start| inside.starts_with(start)) {
        bail!(
            "only a host can fill ${{{}}}. Put the value in .env, and write ${{NAME}}",
            one_line(inside, 80)
        );
    }
    let named = inside.strip_prefix("env:").unwrap_or(inside);
    Ok(named.split_once(":-").map_or((named, None), |(name, default)| (name, Some(default))))
}

fn replace(template: &str, value_of: &dyn Fn(&str) -> Result<String>) -> Result<String> {
    let (mut text, mut rest) = (String::new(), template);
    while let Some((before, inside)) = rest.split_once("${") {
        let mut depth = 1;
        let closes = |c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0
        };
        let Some(end) = inside.find(closes) else { break };
        text.extend([before, &value_of(&inside[..end])?]);
        rest = &inside[end + 1..];
    }
    Ok(text + rest)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn filled(entry: Value) -> Result<MountSettings> {
        let config = Config::new(json!({}), [("MOUNT_KEY".into(), "k".into())].into())?;
        let placeholders = Placeholders { config: &config, workspace: "/w/app".as_ref() };
        placeholders.fill_entry(&MountSettings::read(&entry))
    }

    #[test]
    fn each_hosts_spelling_is_filled_or_explained() {
        for (template, value) in [
            ("Bearer ${MOUNT_KEY}", Ok("Bearer k")),
            ("${env:MOUNT_KEY}${UNSET_HERE:-x}${MOUNT_KEY:-x}", Ok("kxk")),
            ("$MOUNT_KEY", Ok("k")),
            ("$MOUNT_KEY/a", Ok("k/a")),
            ("{env:MOUNT_KEY}", Ok("k")),
            ("${UNSET_HERE:-${MOUNT_KEY}/a}", Ok("k/a")),
            ("f({env:process.env})", Ok("f({env:process.env})")),
            ("$ecret", Ok("$ecret")),
            ("${workspaceFolder}${/}${workspaceFolderBasename}", Ok("/w/app/app")),
            ("${UNSET_HERE}", Err("set UNSET_HERE")),
            ("${input:token}", Err("Put the value in .env")),
        ] {
            match (filled(json!({"env": {"A": template}})), value) {
                (Ok(entry), Ok(value)) => assert_eq!(entry.env["A"], value),
                (Err(error), Err(part)) => assert!(error.to_string().contains(part), "{error}"),
                _ => panic!("{template}"),
            }
        }
    }

    #[test]
    fn a_shells_own_variables_stay_in_its_line() {
        let args =
            json!(["${UNSET_HERE:-8}", "-c", "run ${MOUNT_KEY} ${PATH} ${n:-1} ${UNSET_HERE}"]);
        let entry = filled(json!({"args": args, "env": {"PATH": "/own"}})).unwrap();
        assert_eq!(entry.args, ["8", "-c", "run k ${PATH} ${n:-1} ${UNSET_HERE}"]);
    }
}
