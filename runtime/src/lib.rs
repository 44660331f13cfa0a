//! What every part of toolmend stands on: settings, the sandbox, builds, releases and workers.
//!
//! Nothing here knows about feedback or models, and no pack's code runs outside a [`sandbox::Jail`].

pub mod build;
pub mod case;
pub mod disk;
pub mod http;
pub mod pool;
pub mod release;
pub mod reply;
pub mod sandbox;
pub mod scaffold;
pub mod secrets;
pub mod settings;
pub mod text;
mod toolbox;
pub mod tree;
pub mod worker;

pub use toolbox::Toolbox;
