//! `fanfare list` and `fanfare schema`: what is in the domain now.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use fanfare::directory::{Schema, Topic};
use fanfare::{Directory, Fields, NodeId, Value};

use crate::args::Network;
use crate::envelope;
use crate::exit::Failure;
use crate::session::Session;
use crate::table::print_table;

#[derive(Debug, clap::Args)]
pub struct List {
    /// The subjects to list
    #[arg(default_value = "#")]
    pattern: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Debug, clap::Args)]
pub struct Source {
    /// The subject, or a pattern of subjects, whose interfaces to print
    subject: String,
}

pub fn list(args: &List, network: &Network) -> Result<ExitCode, Failure> {
    let session = Session::open(network)?;
    let (sections, mut out) =
        (sections(&session.node.directory(&args.pattern)?, session.node.id()), io::stdout().lock());
    let printed = if args.json {
        envelope::print_fields(&mut out, &sections.into_iter().collect())
    } else {
        sections.iter().try_for_each(|(title, rows)| print_table(&mut out, title, rows))
    };
    Ok(session.end(printed.and_then(|()| out.flush()).map_err(Failure::output), None::<()>))
}

fn types(topics: &[Topic]) -> Value {
    let named =
        topics.iter().filter_map(|topic| Some(format!("{}.{}", topic.family()?, topic.event_type()?)));
    named.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

fn row<const N: usize>(cells: [(&str, Value); N]) -> Fields {
    cells.into()
}

/// Everything but this command's `own` node.
fn sections(directory: &Directory, own: NodeId) -> [(&'static str, Vec<Fields>); 4] {
    let (text, mut suppliers) =
        (|value: &dyn ToString| Value::from(value.to_string()), directory.suppliers());
    suppliers.sort_by(|one, other| one.subject.cmp(&other.subject));
    let mut subjects = BTreeMap::<_, (u64, Vec<Topic>)>::new();
    for supplier in &suppliers {
        let (count, topics) = subjects.entry(supplier.subject.as_str()).or_default();
        *count += 1;
        topics.extend(supplier.topics.iter().cloned());
    }
    let nodes = directory
        .nodes()
        .into_iter()
        .filter(|node| node.id != own)
        .map(|node| row([("id", text(&node.id)), ("address", text(&node.address))]));
    let subjects = subjects.iter().map(|(subject, (count, topics))| {
        row([("subject", text(subject)), ("suppliers", (*count).into()), ("types", types(topics))])
    });
    let supplying = suppliers.iter().map(|supplier| {
        row([
            ("id", text(&supplier.id)),
            ("node", text(&supplier.node)),
            ("subject", text(&supplier.subject)),
            ("types", types(&supplier.topics)),
        ])
    });
    let consumers = directory.consumers().into_iter().map(|consumer| {
        let filter = Some(&consumer.filter)
            .filter(|filter| **filter != fanfare::Filter::all())
            .map(ToString::to_string);
        row([
            ("id", text(&consumer.id)),
            ("patterns", consumer.patterns.into()),
            ("types", types(&consumer.topics)),
            ("group", consumer.group.into()),
            ("passive", consumer.passive.into()),
            ("filter", filter.into()),
        ])
    });
    [
        ("nodes", nodes.collect()),
        ("subjects", subjects.collect()),
        ("suppliers", supplying.collect()),
        ("consumers", consumers.collect()),
    ]
}

pub fn schema(args: &Source, network: &Network) -> Result<ExitCode, Failure> {
    let session = Session::open(network)?;
    let suppliers = session.node.directory(&args.subject)?.suppliers();
    let schemas: Vec<_> = suppliers.iter().flat_map(|supplier| &supplier.schemas).collect();
    let mut versions = BTreeMap::new();
    for schema in &schemas {
        let (family, name) = (schema.family(), schema.event_type());
        if *versions.entry((family, name)).or_insert(schema.fingerprint()) != schema.fingerprint() {
            crate::notices::warn(format_args!(
                "suppliers have different versions of {family}.{name}, and one is printed"
            ));
        }
    }
    let outcome = match (suppliers.len(), schemas.len()) {
        (0, _) => Err(Failure::failed(format_args!(
            "{} has no supplier; `fanfare list` shows those that do",
            args.subject
        ))),
        (_, 0) => Err(Failure::failed(format_args!(
            "{} has only structured events, which have no schema",
            args.subject
        ))),
        _ => io::stdout().write_all(Schema::to_rust(schemas).as_bytes()).map_err(Failure::output),
    };
    Ok(session.end(outcome, None::<()>))
}
