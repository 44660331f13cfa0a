//! A PostgreSQL, a bare remote that takes no force push, and clones of it.

use std::path::PathBuf;

use super::{Model, Postgres, Scratch, Value, json};

pub struct Team {
    pub postgres: Postgres,
    pub remote: PathBuf,
    /// The toolbox that the remote was made from. It stands for a person who only uses git.
    pub founder: Scratch,
    /// The Rust packs, whose build cache each clone starts from.
    pub compiled: &'static [&'static str],
}

impl Team {
    pub fn new(settings: Value) -> Self {
        Self::of(Scratch::new(&["probe"]), settings)
    }

    pub fn of(founder: Scratch, mut settings: Value) -> Self {
        let remote = founder.beside("remote.git");
        (settings["store_url"], settings["push"]) = ("${TEAM_STORE}".into(), "origin".into());
        settings["follow"] = true.into();
        founder.write("settings.json", &settings.to_string());
        founder.commit("Work as a team");
        let team = Self { postgres: Postgres::new(), remote, founder, compiled: &[] };
        team.git(&["init", "-q", "--bare", "-b", "main"]);
        team.git(&["config", "receive.denyNonFastForwards", "true"]);
        team.founder.git(&["remote", "add", "origin", team.remote.to_str().unwrap()]);
        team.founder.git(&["push", "-qu", "origin", "main"]);
        team
    }

    /// A built clone. With a model, it repairs.
    pub fn join(&self, person: &str, model: Option<&Model>) -> Scratch {
        let clone = self.founder.cloned_from(&self.remote, self.compiled);
        clone.git(&["config", "user.name", person]);
        clone.write(".env", &format!("TEAM_STORE={}\n", self.postgres.url()));
        clone.configure(json!({"model": model.map(|model| model.settings("anthropic"))}));
        clone.run(&["build"]).ok();
        clone
    }

    /// In the remote.
    pub fn git(&self, arguments: &[&str]) -> String {
        self.founder.git(&[&["-C", self.remote.to_str().unwrap()], arguments].concat())
    }

    /// Returns the hook that declines each push to `main`.
    pub fn protect(&self) -> PathBuf {
        let hook = self.remote.join("hooks/update");
        let script = "#!/bin/sh\n[ $1 != refs/heads/main ] || { echo main is protected; exit 1; }";
        toolmend_runtime::disk::write_atomically(&hook, script.as_bytes(), 0o755).unwrap();
        hook
    }

    pub fn tip(&self) -> String {
        self.git(&["rev-parse", "main"])
    }

    /// The subjects of the commits that toolmend has pushed, newest first.
    pub fn landed(&self) -> Vec<String> {
        let log = self.git(&["log", "--format=%s", "--grep=^Fix ", "--grep=^Roll back ", "main"]);
        log.lines().map(str::to_owned).collect()
    }

    /// The founder pulls, changes something, and pushes it.
    pub fn push(&self, message: &str, change: impl FnOnce(&Scratch)) {
        self.founder.git(&["pull", "-q", "--ff-only"]);
        change(&self.founder);
        self.founder.commit(message);
        self.founder.git(&["push", "-q"]);
    }

    pub fn change_settings(&self, change: impl FnOnce(&mut Value)) {
        self.push("Change the settings", |founder| {
            let mut settings = serde_json::from_str(&founder.read("settings.json")).unwrap();
            change(&mut settings);
            founder.write("settings.json", &settings.to_string());
        });
    }
}
