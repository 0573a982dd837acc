//! The `fanfare` command: publishes and watches events from a shell.

mod args;
mod envelope;
mod exit;
mod input;

use clap::Parser;

fn main() {
    args::Cli::parse();
}
