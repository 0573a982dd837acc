//! Fanfare's transport. This crate is internal: depend on `fanfare`.
