//! What the macros generate, driven through a recording port.

#![deny(warnings)]

mod data;
mod forms;
mod ordinary;
mod port;
mod syntax;
