//! Fanfare's attribute macros. This crate is internal: depend on `fanfare`.
