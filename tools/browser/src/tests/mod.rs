//! Real Chromium, against pages on loopback.

mod assistant;
mod forms;
mod interruptions;
mod sessions;
mod snapshots;
mod support;
mod surface;
