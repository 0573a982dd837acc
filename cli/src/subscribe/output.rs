//! Prints one event in the form that the flags of `sub` choose.

use std::io::{self, Write};

use fanfare::{Fields, Received, StructuredConsumer, StructuredEvent, Value};

use super::args::Sub;
use crate::envelope;

/// The size of the buffer for standard output, which is what a pipe holds by default.
pub const OUTPUT_BUFFER_BYTES: usize = 64 * 1024;

/// Prints an event, and with `--reply` answers it if it is a request. If the whole envelope is printed, it
/// ends with `extra_keys`.
pub fn print_and_reply(
    out: &mut impl Write,
    received: &Received<StructuredConsumer>,
    args: &Sub,
    extra_keys: Fields,
) -> io::Result<()> {
    let meta = received.meta();
    let event = received.event();
    if let Some(responder) = meta.responder()
        && let Some(fields) = &args.reply
    {
        responder.send(&StructuredEvent::default().with_fields(fields.clone()));
    }
    if !args.select.is_empty() {
        envelope::print_fields(out, &select(event.fields(), &args.select))
    } else if args.fields {
        envelope::print_fields(out, event.fields())
    } else {
        envelope::print_event(out, meta, event, extra_keys)
    }
}

/// The value at each of `paths`, under the path as its name. A path that leads nowhere gives null.
fn select(fields: &Fields, paths: &[String]) -> Fields {
    let value_at = |path| match fields.select(path) {
        Ok(Some(value)) => value.clone(),
        _ => Value::Null,
    };
    paths.iter().map(|path| (path.as_str(), value_at(path))).collect()
}
