//! A watcher's description, as systemd and launchd read it.

use anyhow::{Result, ensure};

pub struct Unit {
    pub name: String,
    pub program: String,
    pub root: String,
    pub variables: Vec<(String, String)>,
}

impl Unit {
    pub fn check(&self) -> Result<()> {
        let values = self.variables.iter().map(|(_, value)| value);
        for text in [&self.program, &self.root].into_iter().chain(values) {
            ensure!(
                !text.contains(char::is_control),
                "a unit cannot hold {text:?}, which has a control character. Rename that folder"
            );
        }
        ensure!(
            !self.program.contains(['"', '\'', '\\']),
            "a service cannot start {}, whose path has a quote or a backslash. Install toolmend elsewhere",
            self.program
        );
        Ok(())
    }

    pub fn for_systemd(&self) -> String {
        let literal = |text: &str| text.replace('%', "%%");
        let quoted = |text: &str| {
            format!("\"{}\"", literal(text).replace('\\', "\\\\").replace('"', "\\\""))
        };
        let variable =
            |(name, value): &_| format!("Environment={}\n", quoted(&format!("{name}={value}")));
        format!(
            include_str!("unit.service.in"),
            // The slash keeps a last space or backslash from being read as syntax.
            folder = literal(&self.root) + "/",
            program = quoted(&self.program),
            root = quoted(&self.root.replace('$', "$$")),
            variables = String::from_iter(self.variables.iter().map(variable)),
        )
    }

    pub fn for_launchd(&self) -> String {
        let text =
            |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let variable = |(name, value): &(String, String)| {
            format!("    <key>{}</key><string>{}</string>\n", text(name), text(value))
        };
        format!(
            include_str!("unit.plist.in"),
            name = self.name,
            program = text(&self.program),
            root = text(&self.root),
            variables = String::from_iter(self.variables.iter().map(variable)),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unit(root: &str) -> Unit {
        let variables = vec![("PATH".into(), "/a b:/50%".into())];
        Unit { name: "n".into(), program: "/my bin/toolmend".into(), root: root.into(), variables }
    }

    #[test]
    fn a_path_stays_a_path_in_each_format() {
        let odd = unit(r#"/$HOME/%h "<&>" \"#);
        for (text, line) in [
            (
                odd.for_systemd(),
                r#"ExecStart="/my bin/toolmend" watch --root "/$$HOME/%%h \"<&>\" \\""#,
            ),
            (odd.for_systemd(), r#"WorkingDirectory=/$HOME/%%h "<&>" \/"#),
            (odd.for_systemd(), r#"Environment="PATH=/a b:/50%%""#),
            (odd.for_launchd(), r#"<string>/$HOME/%h "&lt;&amp;&gt;" \</string>"#),
        ] {
            assert!(text.lines().any(|found| found.trim() == line), "{line} in {text}");
        }
        assert!(odd.check().is_ok() && unit("/a\nExecStart=b").check().is_err());
    }
}
