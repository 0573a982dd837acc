//! How the command ends: its last message and its exit code.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::ContextValue;
use fanfare::__support::{escape, escape_lines, needs_escape};

use crate::input::InputError;
use crate::notices;

/// Why the command stopped early.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Failure {
    /// Something went wrong that the user's input did not cause. Exit code 1.
    Failed(String),
    /// Bad usage, input, filter or config. Exit code 2.
    Invalid(String),
    /// Events were lost, or `--count` was not reached. Exit code 3.
    Incomplete(String),
    /// The reader of standard output has closed the pipe, as `head` does. The command ends quietly, with exit
    /// code 0.
    PipeClosed,
}

impl Failure {
    pub fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }

    pub fn invalid(cause: impl Display) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub fn incomplete(cause: impl Display) -> Self {
        Self::Incomplete(cause.to_string())
    }

    /// A thread could not be started.
    pub fn thread(error: io::Error) -> Self {
        Self::failed(format_args!("cannot start a thread: {error}"))
    }

    /// A write to standard output failed.
    pub fn output(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::PipeClosed,
            _ => Self::failed(format_args!("cannot write to standard output: {error}")),
        }
    }

    /// The input called `name` could not be read to its end.
    pub fn input(name: impl Display, error: InputError) -> Self {
        Self::invalid(format_args!("{name}: {error}"))
    }

    /// The exit code.
    pub fn code(&self) -> u8 {
        match self {
            Self::PipeClosed => 0,
            Self::Failed(_) => 1,
            Self::Invalid(_) => 2,
            Self::Incomplete(_) => 3,
        }
    }

    /// Prints the message on standard error, and returns the exit code.
    pub fn report(&self) -> ExitCode {
        if let Self::Failed(message) | Self::Invalid(message) | Self::Incomplete(message) = self {
            // If standard error is closed too, the exit code is all that can be said.
            let _ = writeln!(io::stderr(), "error: {}", escape_lines(message));
        }
        self.code().into()
    }
}

/// Prints the message of a failure, if there is one, and returns the exit code.
pub fn report(outcome: Result<(), Failure>) -> ExitCode {
    report_code(outcome.map(|()| ExitCode::SUCCESS))
}

/// Like [`report`], for a command that has chosen its code.
pub fn report_code(outcome: Result<ExitCode, Failure>) -> ExitCode {
    notices::mention_skipped();
    outcome.unwrap_or_else(|failure| failure.report())
}

/// Ends the process as clap would. clap quotes arguments as they are, so those that a terminal would obey are spelled out.
pub fn bad_usage(error: &clap::Error) -> ! {
    let arguments = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    let suspects: Vec<_> = arguments.filter(|argument| argument.chars().any(needs_escape)).collect();
    if suspects.is_empty() || !error.use_stderr() {
        error.exit();
    }
    let mut message = error.render().ansi().to_string();
    for (_, quoted) in error.context() {
        if let ContextValue::String(quoted) = quoted {
            message = message.replace(quoted, &escape(quoted.chars()));
        }
    }
    let plain = clap::builder::StyledStr::from(message).to_string();
    let _ = writeln!(io::stderr(), "{}", escape_lines(plain.trim_end()));
    std::process::exit(error.exit_code())
}

/// Fails as [`Failure::Incomplete`], with all of `faults` in one message, unless there are none.
pub fn require_no_faults(faults: &[String]) -> Result<(), Failure> {
    if faults.is_empty() {
        return Ok(());
    }
    Err(Failure::incomplete(faults.join("; ")))
}

impl From<fanfare::Error> for Failure {
    fn from(error: fanfare::Error) -> Self {
        match error {
            fanfare::Error::Invalid(message) => Self::Invalid(message),
            other => Self::failed(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_failure_has_its_documented_code() {
        let failures = [Failure::failed(""), Failure::invalid(""), Failure::incomplete("")];
        assert_eq!(failures.map(|failure| failure.code()), [1, 2, 3]);
    }

    #[test]
    fn a_closed_pipe_is_success_and_a_full_disk_is_not() {
        assert_eq!(Failure::output(io::ErrorKind::BrokenPipe.into()).code(), 0);
        assert_eq!(Failure::output(io::ErrorKind::StorageFull.into()).code(), 1);
    }
}
