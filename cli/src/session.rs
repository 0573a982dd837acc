//! What every subcommand does first and last: opens the node, and ends with the right last lines.

use std::process::ExitCode;
use std::thread::JoinHandle;

use fanfare::{Node, NodeBuilder};
use serde::Serialize;

use crate::args::Network;
use crate::exit::Failure;
use crate::notices;
use crate::signals::Stop;

/// An open node whose warnings are printed, in a process that stops cleanly on a signal.
pub struct Session {
    pub node: Node,
    pub stop: Stop,
    /// `None` on a manual node, where a thread that waited for notices would compete for its turns.
    printer: Option<JoinHandle<()>>,
}

impl Session {
    pub fn open(network: &Network) -> Result<Self, Failure> {
        let mut session = Self::with(Node::builder(), network)?;
        session.printer = Some(notices::print(&session.node)?);
        Ok(session)
    }

    /// A node that only passes something on, and whose warnings would be beside the point.
    pub fn open_quiet(network: &Network) -> Result<Self, Failure> {
        Self::with(Node::builder(), network)
    }

    /// A manual node, whose warnings are printed at the end.
    pub fn open_manual(network: &Network) -> Result<Self, Failure> {
        Self::with(Node::builder().manual(), network)
    }

    fn with(builder: NodeBuilder, network: &Network) -> Result<Self, Failure> {
        let stop = Stop::on_signals()?;
        Ok(Self { node: network.apply(builder).open()?, stop, printer: None })
    }

    /// Shuts the node down, and prints its last warnings, then any failure, then any counters.
    pub fn end(self, outcome: Result<(), Failure>, counters: Option<impl Serialize>) -> ExitCode {
        self.node.shutdown();
        // If it panicked, the panic has been printed.
        let _ = self.printer.map_or_else(|| notices::print(&self.node), Ok).map(JoinHandle::join);
        let code = outcome.map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS);
        if let Some(counters) = counters {
            notices::say(serde_json::to_string(&counters).expect("counters are named numbers"));
        }
        code
    }
}
