//! The gate's rules. Each is a function of what was observed, and runs nothing.

pub mod boundary;
pub mod calls;
pub mod grants;
pub mod interface;
pub mod nearby;
pub mod packages;
pub mod reported;
pub mod settings;
pub mod source;
mod special_cases;
pub mod tests;
mod text_files;
pub mod user_data;
