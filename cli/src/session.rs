//! What every subcommand does first and last: opens the node, and ends with the right last lines.

use std::process::ExitCode;
use std::thread::JoinHandle;

use fanfare::Node;
use serde::Serialize;

use crate::args::Network;
use crate::exit::Failure;
use crate::notices;
use crate::signals::Stop;

/// An open node whose warnings are printed, in a process that stops cleanly on a signal.
pub struct Session {
    pub node: Node,
    pub stop: Stop,
    printer: JoinHandle<()>,
}

impl Session {
    /// Flags win over the environment, which wins over the config file.
    pub fn open(network: &Network) -> Result<Self, Failure> {
        let stop = Stop::on_signals()?;
        let mut builder = Node::builder().env();
        if let Some(interface) = &network.interface {
            builder = builder.interface(interface);
        }
        if let Some(domain) = &network.domain {
            builder = builder.domain(domain);
        }
        if let Some(config) = &network.config {
            builder = builder.config(config);
        }
        let node = builder.open()?;
        Ok(Self { printer: notices::print(&node)?, node, stop })
    }

    /// Shuts the node down, and prints its last warnings, then any failure, then any counters.
    pub fn end(self, outcome: Result<(), Failure>, counters: Option<impl Serialize>) -> ExitCode {
        self.node.shutdown();
        // If it panicked, the panic has been printed.
        let _ = self.printer.join();
        let code = outcome.map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS);
        if let Some(counters) = counters {
            notices::say(serde_json::to_string(&counters).expect("counters are named numbers"));
        }
        code
    }
}
