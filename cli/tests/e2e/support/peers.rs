//! The programs in `cli/tests/peers/`, and what `scripts/install-test-tools` installs for them.

use std::path::PathBuf;

use super::repository_root;

pub fn installed(path: &str) -> PathBuf {
    let path = repository_root().join("target/peers").join(path);
    assert!(path.exists(), "{} is missing. Run the tests with scripts/test", path.display());
    path
}

pub fn peer(script: &str) -> PathBuf {
    repository_root().join("cli/tests/peers").join(script)
}
