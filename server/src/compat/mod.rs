//! What hosts and models get wrong or cannot take, handled once for every tool.

pub mod brief;
pub mod coerce;
pub mod images;
mod overflow;
pub mod schema;

pub use overflow::Overflow;
