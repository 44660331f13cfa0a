//! Tests of the real binary, with real cargo, git, SQLite and sandbox. Only the model and
//! outside services are scripted, on loopback.

mod support;

mod access;
mod adopt;
mod adopt_from;
mod approval;
mod bad_input;
mod browser;
mod budget;
mod chat;
mod clients;
mod command_fixer;
mod crashes;
mod defects;
mod desk;
mod dishonest;
mod drill;
mod faults;
mod first_format;
mod forks;
mod healing;
mod honest;
mod hosts;
mod in_place;
mod install_scripts;
mod interpreted;
mod interpreted_gate;
mod landing;
mod layout;
mod life_cycle;
mod lock_files;
mod own_files;
mod real_bugs;
mod repl;
mod sandbox;
mod secrecy;
mod services;
mod setup;
mod shell;
mod shipped;
mod ssh;
mod swapping;
mod workers;
mod world;
