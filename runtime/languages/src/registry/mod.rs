//! Where published servers come from.
