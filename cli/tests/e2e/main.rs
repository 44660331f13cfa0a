//! Tests of the real binary, with real cargo, git, SQLite and sandbox. Only the model and
//! outside services are scripted, on loopback.

mod support;

mod healing;
