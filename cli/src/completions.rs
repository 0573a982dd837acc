//! `fanfare completions`: a script that completes subcommands and flags in a shell.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;

use crate::commands::Cli;
use crate::exit::Failure;

#[derive(Debug, clap::Args)]
pub struct Completions {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

pub fn run(args: &Completions) -> Result<ExitCode, Failure> {
    // The generator panics if a write fails, so it writes to memory first.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "fanfare", &mut script);
    let mut out = io::stdout().lock();
    out.write_all(&script).map_err(Failure::output)?;
    out.flush().map_err(Failure::output)?;
    Ok(ExitCode::SUCCESS)
}
