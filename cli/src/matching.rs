//! `fanfare match`: tries a filter on the events of a file or a pipe, without a network.

use std::io::{self, Write};
use std::process::ExitCode;

use fanfare::Filter;

use crate::args::Filters;
use crate::envelope;
use crate::events::Input;
use crate::exit::Failure;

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
    let filter: Filter = args.filters.parse()?;
    let (mut out, mut code) = (io::stdout().lock(), ExitCode::FAILURE);
    for object in args.input.objects(args.input.open()?) {
        let (object, event) = object?;
        if filter.matches(&event) {
            // Exit code 1 means that nothing matched, so a failed write must not use it.
            envelope::print_fields(&mut out, &object).and_then(|()| out.flush()).map_err(|error| {
                match Failure::output(error) {
                    Failure::Failed(message) => Failure::Invalid(message),
                    other => other,
                }
            })?;
            code = ExitCode::SUCCESS;
        }
    }
    Ok(code)
}
