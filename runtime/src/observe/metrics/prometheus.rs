//! Writes a survey in Prometheus's text format.

use std::io::{self, Write};

use super::names::{self, Metric, label};
use crate::observe::listing::{NodeReport, Survey};

impl Survey {
    /// Writes it in Prometheus's text format, version 0.0.4, in many small writes.
    pub fn write_prometheus(&self, mut out: impl Write) -> io::Result<()> {
        write(self, &mut out)
    }
}

/// `text` between the quotes of a label.
fn quoted(text: &[impl AsRef<str>]) -> String {
    label(text).replace('\\', r"\\").replace('"', r#"\""#)
}

fn labels_of(node: &NodeReport) -> String {
    format!(r#"node="{}",program="{}""#, node.id, quoted(&[&node.program]))
}

/// Writes one metric, with its heading if it has any samples.
fn write_family(
    out: &mut dyn Write,
    (name, help, is_gauge): (&str, &str, bool),
    samples: impl Iterator<Item = (impl AsRef<str>, u64)>,
) -> io::Result<()> {
    for (at, (labels, value)) in samples.enumerate() {
        if at == 0 {
            let (help, kind) = (help.replace('\\', r"\\"), if is_gauge { "gauge" } else { "counter" });
            writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
        }
        writeln!(out, "{name}{{{}}} {value}", labels.as_ref())?;
    }
    Ok(())
}

fn write_all<R>(out: &mut dyn Write, metrics: &[Metric<R>], reports: &[(String, &R)]) -> io::Result<()> {
    metrics.iter().try_for_each(|Metric { name, help, is_gauge, value }| {
        write_family(
            out,
            (name, help, *is_gauge),
            reports.iter().map(|(labels, report)| (labels, value(report))),
        )
    })
}

pub(crate) fn write(survey: &Survey, out: &mut dyn Write) -> io::Result<()> {
    let (mut nodes, mut suppliers, mut consumers) = (Vec::new(), Vec::new(), Vec::new());
    for node in &survey.nodes {
        let labels = labels_of(node);
        suppliers.extend(node.suppliers.iter().map(|supplier| {
            let subject = quoted(&[&supplier.subject]);
            (format!(r#"{labels},subject="{subject}",supplier="{}""#, supplier.id), supplier)
        }));
        consumers.extend(node.consumers.iter().map(|consumer| {
            let patterns = quoted(&consumer.patterns);
            (format!(r#"{labels},patterns="{patterns}",consumer="{}""#, consumer.id), consumer)
        }));
        nodes.push((labels, &node.stats));
    }
    let answered = survey.nodes.iter().map(|node| (node.id, node.address, 1));
    let up = answered
        .chain(survey.silent.iter().map(|node| (node.id, node.address, 0)))
        .map(|(id, address, up)| (format!(r#"node="{id}",address="{address}""#), up));
    write_family(out, ("fanfare_node_up", "Whether it answered in time.", true), up)?;
    let processes = survey.nodes.iter().map(|node| (format!(r#"{},pid="{}""#, labels_of(node), node.pid), 1));
    write_family(out, ("fanfare_node_info", "The process that it is in.", true), processes)?;
    write_all(out, &names::of_nodes(), &nodes)?;
    write_all(out, &names::of_suppliers(), &suppliers)?;
    let holders = suppliers.iter().flat_map(|(labels, supplier)| {
        supplier.holders.iter().map(move |holder| (format!(r#"{labels},holder="{holder}""#), 1))
    });
    write_family(
        out,
        ("fanfare_supplier_holder", "A consumer or a node that holds it back now.", true),
        holders,
    )?;
    write_all(out, &names::of_consumers(), &consumers)
}
