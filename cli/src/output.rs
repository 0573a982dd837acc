//! Prints an event as the flags of `sub` say, and answers it if they say so.

use std::io::{self, Write};

use fanfare::{Fields, Received, StructuredConsumer, Value};

use crate::args::Sub;
use crate::envelope;

/// What a pipe holds by default.
pub const OUTPUT_BYTES: usize = 64 * 1024;

/// An envelope ends with the keys in `extra`.
pub fn print(
    out: &mut impl Write,
    received: &Received<StructuredConsumer>,
    args: &Sub,
    extra: Fields,
) -> io::Result<()> {
    let (meta, event) = (received.meta(), received.event());
    if let Some((responder, fields)) = meta.responder().zip(args.reply.clone()) {
        responder.send(&fanfare::StructuredEvent::default().with_fields(fields));
    }
    if !args.select.is_empty() {
        let part = |path| event.fields().select(path).ok().flatten().cloned().unwrap_or(Value::Null);
        envelope::print_fields(out, &args.select.iter().map(|path| (path.as_str(), part(path))).collect())
    } else if args.fields {
        envelope::print_fields(out, event.fields())
    } else {
        envelope::print_event(out, meta, event, extra)
    }
}
