//! Reads this node's own counters for the `metrics` facade, with the last ones of what has closed.

use std::sync::mpsc::Sender;

use super::answer::supplier_row;
use super::page::Place;
use crate::engine::Engine;
use crate::engine::outlet::{SendStream, State};
use crate::observe::listing::{ConsumerReport, SupplierReport};
use crate::queue::ConsumerQueue;
use crate::{Error, limits};

#[derive(Debug, Default)]
pub(crate) struct Reports {
    pub suppliers: Vec<SupplierReport>,
    pub consumers: Vec<ConsumerReport>,
}

#[derive(Debug)]
pub(super) struct Recording {
    /// Nothing is sent on it. Its end tells the thread that records to finish.
    running: Option<Sender<()>>,
    /// At most `limits::STREAMS` of each. Beyond it, what one counted since it was last read is missed.
    closed: Reports,
}

impl Recording {
    pub fn stop(&mut self) {
        self.running = None;
    }
}

impl Engine {
    pub fn begin_recording(&mut self, running: Sender<()>) -> Result<(), Error> {
        if self.shutting_down {
            return Err(Error::Closed);
        } else if self.surveys.recording.is_some() {
            return Err(Error::invalid("the node records its metrics already"));
        }
        self.surveys.recording = Some(Recording { running: Some(running), closed: Reports::default() });
        Ok(())
    }

    pub fn end_recording(&mut self) {
        self.surveys.recording = None;
    }

    /// Adds one page of what is open, and returns where the next starts.
    pub fn report_open(&self, place: Place, reports: &mut Reports) -> Option<Place> {
        let (page, _) = self.read_page(place);
        for row in &page.suppliers {
            reports.suppliers.push(row.report(&self.outlets[&row.stream].subject, |_| Vec::new()));
        }
        for row in &page.consumers {
            reports.consumers.push(row.report(self.id, &self.subscribers[&row.index].queue.spec));
        }
        page.next
    }

    /// What has closed since the last call.
    pub fn report_closed(&mut self) -> Reports {
        self.surveys
            .recording
            .as_mut()
            .map(|recording| std::mem::take(&mut recording.closed))
            .unwrap_or_default()
    }

    pub(in crate::engine) fn retire_supplier(&mut self, outlet: &SendStream, state: &State) {
        if let Some(Recording { closed, .. }) = &mut self.surveys.recording
            && closed.suppliers.len() < limits::STREAMS
        {
            closed.suppliers.push(supplier_row(outlet.stream, state).report(&outlet.subject, |_| Vec::new()));
        }
    }

    pub(in crate::engine) fn retire_consumer(&mut self, queue: &ConsumerQueue) {
        let row = self.surveys.recording.is_some().then(|| self.consumer_row(queue));
        if let Some((Recording { closed, .. }, row)) = self.surveys.recording.as_mut().zip(row)
            && closed.consumers.len() < limits::STREAMS
        {
            closed.consumers.push(row.report(self.id, &queue.spec));
        }
    }
}
