//! Toolboxes with one committed Python or Node pack, `demo`. Nothing is live yet.

use super::{Scratch, json};

impl Scratch {
    /// The code is `tools/demo/server.py`. With no packages, a pack installs and starts at once.
    pub fn with_python_packages(code: &str, packages: &[&str]) -> Self {
        let manifest = format!(
            "[project]\nname = \"demo\"\nversion = \"1.0.0\"\nrequires-python = \">=3.10\"\n\
             dependencies = {}\n",
            json!(packages)
        );
        Self::with_demo(&[("pyproject.toml", &manifest), ("server.py", code)])
    }

    /// `tools/demo/index.js` is an ES module.
    pub fn with_node_packages(code: &str, packages: serde_json::Value) -> Self {
        let manifest = json!({"name": "demo", "type": "module", "dependencies": packages});
        Self::with_demo(&[("package.json", &format!("{manifest:#}\n")), ("index.js", code)])
    }

    fn with_demo(files: &[(&str, &str)]) -> Self {
        let scratch = Self::without_packs();
        files.iter().for_each(|(path, text)| scratch.write(&format!("tools/demo/{path}"), text));
        scratch.commit("Add the demo pack");
        scratch
    }
}
