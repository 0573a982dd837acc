//! `fanfare match`: tries a filter on the events of a file or a pipe, without a network.

use std::io::{self, Write};
use std::process::ExitCode;

use fanfare::Fields;

use crate::args::Filters;
use crate::envelope;
use crate::events::{Input, InputObject};
use crate::exit::Failure;
use crate::notices::warn;

/// How many events are examined for a slip in the filter.
const EXAMINED_EVENTS: u32 = 1000;

#[derive(Debug, clap::Args)]
#[command(
    mut_group("Filters", |group| group.required(true)),
    after_help = "Exit codes:\n  0  some event matched\n  1  none did\n  2  bad usage, input or filter"
)]
pub struct Match {
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    input: Input,
}

pub fn run(args: &Match) -> Result<ExitCode, Failure> {
    let filter = args.filters.parse()?;
    let mut out = io::stdout().lock();
    let mut code = ExitCode::FAILURE;
    let mut unexamined = EXAMINED_EVENTS;
    for next in args.input.objects(args.input.open()?) {
        let InputObject { object, event } = next?;
        if unexamined > 0 {
            unexamined = match filter.doubt(&event) {
                Some(doubt) => {
                    warn(format_args!("the filter may not do what is meant: {doubt}"));
                    0
                }
                None => unexamined - 1,
            };
        }
        if filter.matches(&event) {
            print_match(&mut out, &object)?;
            code = ExitCode::SUCCESS;
        }
    }
    Ok(code)
}

/// Prints an object that has matched, and flushes it, so that the command can sit in a live pipeline.
fn print_match(out: &mut impl Write, object: &Fields) -> Result<(), Failure> {
    let printed = envelope::print_fields(out, object).and_then(|()| out.flush());
    match printed.map_err(Failure::output) {
        // Exit code 1 means that nothing matched, so a failed write must not use that code.
        Err(Failure::Failed(message)) => Err(Failure::Invalid(message)),
        other => other,
    }
}
