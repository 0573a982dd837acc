//! Gives a node's counters to the recorder of the `metrics` crate, from a thread of their own.
//!
//! A recorder rarely forgets a series. So suppliers add up by subject and consumers by patterns, and those
//! that come and go make no new ones.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use ::metrics::{Label, counter, describe_counter, describe_gauge, gauge};

use crate::engine::{Place, Reports};
use crate::node::Shared;
use crate::observe::metrics::names::{self, Metric, label};
use crate::{Error, Node};

/// Each reading takes every supplier's and consumer's lock once.
const SHORTEST: Duration = Duration::from_millis(10);

impl Node {
    /// Starts a thread that gives the node's counters to the global recorder of the `metrics` crate, at
    /// this `interval` and once more after the node has shut down. Nothing waits for that thread.
    ///
    /// It needs the feature `metrics`. The interval is at least 10 ms, and a node records only once.
    pub fn record_metrics(&self, interval: Duration) -> Result<(), Error> {
        if interval < SHORTEST {
            return Err(Error::invalid(format!(
                "the interval of metrics is {interval:?}, and must be at least {SHORTEST:?}"
            )));
        }
        let shared: Arc<Shared> = self.downgrade().upgrade().ok_or(Error::Closed)?;
        let (running, ended) = mpsc::channel();
        shared.inspect(|engine| engine.begin_recording(running))?;
        let started = self.shared().spawn("fanfare-metrics", move || record(&shared, interval, &ended));
        started.map(drop).inspect_err(|_| self.shared().inspect(|engine| engine.end_recording()))
    }
}

fn record(shared: &Shared, interval: Duration, ended: &Receiver<()>) {
    let id = shared.inspect(|engine| engine.id);
    let node = Label::new("node", id.to_string());
    let mut nodes = Series::new(names::of_nodes());
    let (mut suppliers, mut consumers) =
        (Series::new(names::of_suppliers()), Series::new(names::of_consumers()));
    let mut is_open = true;
    loop {
        // The engine's lock is given up between pages, and is never held while the recorder runs.
        let (mut open, mut next) = (Reports::default(), Some(Place::FIRST));
        while let Some(place) = next {
            next = shared.inspect(|engine| engine.report_open(place, &mut open));
        }
        let (stats, closed) = shared.inspect(|engine| (engine.stats(), engine.report_closed()));
        nodes.add(id, vec![node.clone()], &stats, is_open);
        for (reports, is_open) in [(open, is_open), (closed, false)] {
            for report in &reports.suppliers {
                let labels = vec![node.clone(), Label::new("subject", label(&[&report.subject]))];
                suppliers.add(report.id, labels, report, is_open);
            }
            for report in &reports.consumers {
                let labels = vec![node.clone(), Label::new("patterns", label(&report.patterns))];
                consumers.add(report.id, labels, report, is_open);
            }
        }
        nodes.flush();
        suppliers.flush();
        consumers.flush();
        if !is_open {
            return;
        }
        is_open = ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout);
    }
}

/// The metrics of one kind of thing, each of which has an `Id` and is read from an `R`.
struct Series<Id, R> {
    metrics: Vec<Metric<R>>,
    /// The labels and the last values of each that is open.
    open: BTreeMap<Id, (Vec<Label>, Vec<u64>)>,
    /// Those that were open at the last flush, and have not been read since.
    unread: BTreeMap<Id, (Vec<Label>, Vec<u64>)>,
    /// What the counters have gained since the last flush.
    gains: BTreeMap<Vec<Label>, Vec<u64>>,
}

impl<Id: Ord, R> Series<Id, R> {
    fn new(metrics: Vec<Metric<R>>) -> Self {
        for Metric { name, help, is_gauge, .. } in &metrics {
            if *is_gauge {
                describe_gauge!(name.clone(), *help);
            } else {
                describe_counter!(name.clone(), *help);
            }
        }
        Self { metrics, open: BTreeMap::new(), unread: BTreeMap::new(), gains: BTreeMap::new() }
    }

    fn add(&mut self, id: Id, labels: Vec<Label>, report: &R, is_open: bool) {
        let zeros = || vec![0_u64; self.metrics.len()];
        let last = self.open.remove(&id).or_else(|| self.unread.remove(&id));
        let mut values = last.map_or_else(zeros, |(_, values)| values);
        let gains = self.gains.entry(labels.clone()).or_insert_with(zeros);
        for ((metric, last), gain) in self.metrics.iter().zip(&mut values).zip(gains) {
            let value = (metric.value)(report);
            if metric.is_gauge {
                *last = value;
            } else if value > *last {
                (*gain, *last) = (gain.saturating_add(value - *last), value);
            }
        }
        if is_open {
            self.open.insert(id, (labels, values));
        }
    }

    /// Records every set of labels that was added to. Its gauges are the sums over what is still open.
    fn flush(&mut self) {
        let mut totals = std::mem::take(&mut self.gains);
        for (labels, _) in self.unread.values() {
            totals.entry(labels.clone()).or_insert_with(|| vec![0; self.metrics.len()]);
        }
        for (labels, values) in self.open.values() {
            let sums = totals.get_mut(labels).into_iter().flatten().zip(values).zip(&self.metrics);
            sums.filter(|(_, metric)| metric.is_gauge)
                .for_each(|((sum, value), _)| *sum = sum.saturating_add(*value));
        }
        self.unread = std::mem::take(&mut self.open);
        for (labels, totals) in totals {
            for (metric, total) in self.metrics.iter().zip(totals) {
                if metric.is_gauge {
                    gauge!(metric.name.clone(), labels.clone()).set(total as f64);
                } else {
                    counter!(metric.name.clone(), labels.clone()).increment(total);
                }
            }
        }
    }
}
