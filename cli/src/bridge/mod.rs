//! `fanfare bridge`: carries subjects to and from another messaging system.
//!
//! - `args` has the flags. Every build has them, so that one without NATS can say how to get it.
//! - `nats` is the bridge itself, behind the feature of that name.

mod args;
#[cfg(feature = "nats")]
mod nats;

use std::process::ExitCode;

use crate::args::Network;
use crate::exit::Failure;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Carry subjects between sites through NATS or JetStream
    Nats(Box<args::Nats>),
}

#[cfg(feature = "nats")]
pub fn run(Command::Nats(args): &Command, network: &Network) -> Result<ExitCode, Failure> {
    nats::run(args, network)
}

#[cfg(not(feature = "nats"))]
pub fn run(_: &Command, _: &Network) -> Result<ExitCode, Failure> {
    Err(Failure::invalid(
        "this fanfare was built without NATS; install it with `cargo install --path cli --features nats`",
    ))
}

#[cfg(all(test, not(feature = "nats")))]
mod tests {
    use clap::Parser;

    use crate::commands::{Cli, Command};
    use crate::exit::Failure;

    #[test]
    fn a_build_without_nats_says_how_to_get_it() {
        let cli = Cli::parse_from("fanfare bridge nats host --site a --export x".split(' '));
        let Command::Bridge(command) = cli.command else { panic!("the subcommand is bridge") };
        let Err(Failure::Invalid(message)) = super::run(&command, &cli.network) else { panic!("it runs") };
        assert!(message.contains("--features nats"), "{message}");
    }
}
