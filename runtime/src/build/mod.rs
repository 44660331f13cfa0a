//! From sources to releases.

mod cargo;
mod layout;
mod lending;
mod prebuilt;
mod rebuild;
mod test_run;
mod workshop;

pub use self::cargo::Toolchain;
pub use self::layout::{Layout, Package};
pub use self::lending::copy_cache;
pub use self::rebuild::{Progress, Rebuilt, Silent, pack_folders, rebuild, workspace_problem};
pub use self::test_run::{Suite, TestResult, TestRun};
pub use self::workshop::{BuildFailure, Loaded, Workshop};
