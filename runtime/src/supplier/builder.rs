//! Settings for a supplier, and its opening.

use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::sender::Batch;

use super::Supplier;
use super::wrapper::Wrapper;
use crate::config::Pacing;
use crate::engine::Supply;
use crate::event::Layout;
use crate::event::kind::Kind;
use crate::subject::check_subject;
use crate::{Error, Flow, Node};

/// Settings for a supplier, from [`Node::supplier`].
#[derive(Debug, Clone)]
#[must_use]
pub struct SupplierBuilder {
    node: Node,
    subject: String,
    pacing: Pacing,
    batch: Option<Batch>,
    preallocate: bool,
}

impl SupplierBuilder {
    pub(crate) fn new(node: Node, subject: String) -> Self {
        Self { pacing: node.shared().settings.pacing, node, subject, batch: None, preallocate: false }
    }

    /// Whether sends wait for consumers. The default is [`Flow::Slowest`].
    pub fn flow(mut self, flow: Flow) -> Self {
        self.pacing.flow = flow;
        self
    }

    /// How long a consumer may hold the supplier back without making progress. The default is 2 s,
    /// and `Duration::MAX` is never. After it the consumer is left behind and told what it loses.
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.pacing.stall_timeout = timeout;
        self
    }

    /// How long a close waits for acknowledgement before it fails. The default is 5 s.
    pub fn close_timeout(mut self, timeout: Duration) -> Self {
        self.pacing.close_timeout = timeout;
        self
    }

    /// The most bytes that are kept for repair, from 64 KiB to 1 GiB. The default is 32 MiB. At the
    /// limit sends wait, and what only consumers that are not waited for lack is lost to them.
    pub fn repair_buffer(mut self, bytes: usize) -> Self {
        self.pacing.repair_buffer = bytes;
        self
    }

    /// Takes the memory of the repair buffer now, and keeps it. By default it is taken as needed.
    pub fn preallocate(mut self) -> Self {
        self.preallocate = true;
        self
    }

    /// Holds events back until there are `max_events`, the first has waited `max_delay`, they fill
    /// a burst of about 64 KiB, or `flush` is called. By default a lone event leaves at once, and a
    /// burst batches itself.
    pub fn batch(mut self, max_events: usize, max_delay: Duration) -> Self {
        self.batch = Some(Batch { records: max_events as u64, delay: max_delay });
        self
    }

    /// Opens the supplier, such as a `QuotesSupplier` or a [`StructuredSupplier`](crate::StructuredSupplier).
    ///
    /// It does not wait. Every consumer that is open by now gets the first event.
    pub fn open<S: Wrapper<Port = Supplier, With<Supplier> = S>>(self) -> Result<S, Error> {
        let Self { node, subject, pacing, batch, preallocate } = self;
        check_subject(&subject)?;
        pacing.check()?;
        if batch.is_some_and(|batch| batch.records == 0) {
            return Err(Error::invalid("a batch's max_events is 0, and must be at least 1"));
        }
        let layouts = match S::Interface::expected().map_err(Error::invalid)? {
            Some(methods) => methods.into_iter().map(|method| Layout::Typed(Arc::new(method))).collect(),
            None => vec![Layout::Structured],
        };
        let reserved_bytes = if preallocate { pacing.repair_buffer } else { 0 };
        let supply = Supply { subject: subject.into(), layouts, pacing, batch, reserved_bytes };
        let (outlet, appender) = node.shared().run(|engine, cx| engine.add_outlet(supply, cx))?;
        Ok(S::wrap(Supplier::new(node, outlet, appender)))
    }
}
