//! The start and the end of a subcommand that uses the network: opening the node, and printing the last
//! lines.

use std::process::ExitCode;
use std::thread::JoinHandle;

use fanfare::{Node, NodeBuilder};
use serde::Serialize;

use crate::args::Network;
use crate::exit::{self, Failure};
use crate::notices;
use crate::signals::Stop;

/// The argument to [`Session::end`] for a subcommand that has no `--stats`.
pub const NO_COUNTERS: Option<()> = None;

/// An open node whose warnings are printed, in a process that stops cleanly on a signal.
pub struct Session {
    pub node: Node,
    pub stop: Stop,
    /// The thread that prints the node's warnings as they come. Without one, [`end`](Self::end) prints them.
    printer: Option<JoinHandle<()>>,
}

impl Session {
    /// Opens a node, and prints its warnings as they come.
    pub fn open(network: &Network) -> Result<Self, Failure> {
        let mut session = Self::open_with(Node::builder(), network)?;
        session.printer = Some(notices::print(&session.node)?);
        Ok(session)
    }

    /// Opens a node whose warnings are not printed while it runs, because they would be beside the point or
    /// would disturb the output.
    pub fn open_quiet(network: &Network) -> Result<Self, Failure> {
        Self::open_with(Node::builder(), network)
    }

    /// Opens a manual node. Its warnings are printed at the end, because a thread that waited for notices
    /// would compete with the caller in polling the node.
    pub fn open_manual(network: &Network) -> Result<Self, Failure> {
        Self::open_with(Node::builder().manual(), network)
    }

    fn open_with(builder: NodeBuilder, network: &Network) -> Result<Self, Failure> {
        let stop = Stop::on_signals()?;
        Ok(Self { node: network.apply(builder).open()?, stop, printer: None })
    }

    /// Shuts the node down, and prints its last warnings, then any failure, then any counters.
    pub fn end(self, outcome: Result<(), Failure>, counters: Option<impl Serialize>) -> ExitCode {
        self.node.shutdown();
        let printer = self.printer.or_else(|| notices::print(&self.node).ok());
        if let Some(printer) = printer {
            // If the thread has panicked, its panic has been printed already.
            let _ = printer.join();
        }
        let code = exit::report(outcome);
        if let Some(counters) = counters {
            notices::print_counters(&counters);
        }
        code
    }
}
