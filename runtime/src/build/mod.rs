//! From sources to releases. A language says what to run, and this runs it.

mod build_dir;
mod compile;
mod environment;
mod locking;
mod prebuilt;
mod rebuild;
mod resolve;
mod share_cache;
mod test_run;
mod trial;

pub use self::build_dir::BuildDir;
pub use self::compile::{Progress, Silent};
pub use self::prebuilt::{FindPrebuilt, Prebuilt};
pub use self::rebuild::{Rebuilt, discard_damaged, rebuild, workspace_problem};
pub use self::resolve::{Part, Project, ResolvedTree};
pub use self::share_cache::copy_cache;
pub use self::test_run::UNMEASURED_TEST_DEADLINE;
