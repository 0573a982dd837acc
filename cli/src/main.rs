//! The `fanfare` command: publishes and watches events from a shell.
//!
//! - `commands` lists the subcommands, and `args` has the flags that they share.
//! - `publish`, `subscribe`, `durable`, `request` and `matching` send and print events.
//! - `list`, `top`, `export` and `doctor` look at the domain, and `perf` measures it.
//! - `log`, `relay`, `bridge` and `completions` are the subcommands of those names.
//! - `input`, `events` and `envelope` turn JSON into events and back, and `pace` spaces them out.
//! - `session` opens the node and ends the run, with `notices`, `signals` and `exit`.

mod args;
mod bridge;
mod commands;
mod completions;
mod doctor;
mod durable;
mod envelope;
mod events;
mod exit;
mod export;
mod input;
mod list;
mod log;
mod matching;
mod notices;
mod output;
mod pace;
mod perf;
mod progress;
mod publish;
mod relay;
mod request;
mod session;
mod signals;
mod subscribe;
mod table;
mod top;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::{Cli, Command};

fn main() -> ExitCode {
    let Cli { command, network } = Cli::parse();
    let ended = match command {
        Command::Pub(args) => publish::run(&args, &network),
        Command::Sub(args) => subscribe::run(&args, &network),
        Command::Match(args) => matching::run(&args),
        Command::Request(args) => request::run(&args, &network),
        Command::List(args) => list::list(&args, &network),
        Command::Schema(args) => list::schema(&args, &network),
        Command::Doctor(args) => doctor::run(&args, &network),
        Command::Top(args) => top::run(&args, &network),
        Command::Export(args) => export::run(&args, &network),
        Command::Completions(args) => completions::run(&args),
        Command::Log(command) => log::run(&command, &network),
        Command::Relay(args) => relay::run(&args, &network),
        Command::Bridge(command) => bridge::run(&command, &network),
        Command::Keygen => writeln!(std::io::stdout(), "{}", fanfare::Key::generate().expose())
            .map(|()| ExitCode::SUCCESS)
            .map_err(exit::Failure::output),
        Command::Perf(role) => perf::run(&role, &network),
    };
    ended.unwrap_or_else(|failure| failure.report())
}
