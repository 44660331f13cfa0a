//! Runs commands as an ordinary user, for tests that are themselves run by root.

use std::fs;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Scratch;

pub const NOBODY: u32 = 65534;

/// In a private mount namespace, swaps root's closed home for one that holds only the toolchain.
const BECOME_NOBODY: &str = r#"set -e
for name in .cargo .rustup; do
    if [ -d "$HOME/$name" ]; then mkdir -p "$0/$name"; mount --bind "$HOME/$name" "$0/$name"; fi
done
mount --rbind "$0" "$HOME"
exec setpriv --reuid=65534 --regid=65534 --clear-groups "$@""#;

pub fn is_root() -> bool {
    fs::metadata("/proc/self").unwrap().uid() == 0
}

impl Scratch {
    /// Gives the toolbox and its surroundings to the ordinary user, and runs `toolmend` as them.
    pub fn toolmend_as_nobody(&self, arguments: &[&str]) -> Command {
        let (home, binary) = (self.beside("home"), self.beside("bin").join("toolmend"));
        if !binary.exists() {
            fs::copy(env!("CARGO_BIN_EXE_toolmend"), &binary).unwrap();
        }
        give_away(self.root.parent().unwrap());
        let mut command = self.command("unshare");
        command.args(["--mount", "sh", "-c", BECOME_NOBODY]).arg(home).arg(binary).args(arguments);
        command
    }
}

/// Files with several links are shared with the build cache of other tests, and stay root's.
fn give_away(path: &Path) {
    let found = path.symlink_metadata().unwrap();
    if found.is_dir() || found.nlink() == 1 {
        lchown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    if found.is_dir() {
        let children: Vec<PathBuf> =
            fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()).collect();
        children.iter().for_each(|child| give_away(child));
    }
}
