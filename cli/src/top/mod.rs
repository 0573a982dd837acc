//! `fanfare top`: a live view of the domain in the terminal.
//!
//! Everything that may have to wait has a thread: surveys, notices, samples and the keyboard. They all send
//! messages to the loop in this file, which only updates the view and draws it.
//!
//! Getting the data:
//!
//! - `threads` has the messages, and starts the threads.
//! - `model` turns one survey after another into the `rows` of the tables.
//! - `sampler` fetches the schema and some events of the subject that the user has opened.
//!
//! Showing the data:
//!
//! - `view` is where the user is, and what each key does.
//! - `draw` lays the screen out, `columns` fills its tables, and `text` formats their cells.
//! - `terminal` takes the terminal over, and gives it back.

mod columns;
mod draw;
mod model;
mod rows;
mod sampler;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod threads;
mod view;

use std::io;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, SyncSender};

use self::sampler::Sampler;
use self::terminal::TerminalGuard;
use self::threads::Message;
use self::view::{Action, View};
use crate::args::Network;
use crate::exit::Failure;
use crate::session::Session;
use crate::signals::STOP_CHECK_INTERVAL;

/// The most messages that wait for the drawing loop. At the limit, the threads that send them wait.
const MAX_QUEUED_MESSAGES: usize = 4;

#[derive(Debug, clap::Args)]
pub struct Top {
    /// The subjects to show
    #[arg(default_value = "#")]
    pattern: String,
}

pub fn run(args: &Top, network: &Network) -> Result<ExitCode, Failure> {
    fanfare::Pattern::parse(&args.pattern)?;
    terminal::require_terminal()?;
    // Warnings on standard error would garble the screen, so the view has a line for the latest one.
    let session = Session::open_quiet(network)?;
    let (sender, messages) = mpsc::sync_channel(MAX_QUEUED_MESSAGES);
    threads::spawn_surveys(&session.node, &args.pattern, sender.clone())?;
    threads::spawn_warnings(&session.node, sender.clone())?;
    let outcome = draw_until_quit(&args.pattern, &session, sender, messages);
    // `Session::end` is left out, because it would print the warnings that the view has shown already.
    session.node.shutdown();
    outcome?;
    Ok(ExitCode::SUCCESS)
}

/// Runs the drawing loop until a key or a signal ends it. The terminal is restored when this returns.
fn draw_until_quit(
    pattern: &str,
    session: &Session,
    sender: SyncSender<Message>,
    messages: Receiver<Message>,
) -> Result<(), Failure> {
    let mut sampler = Sampler::start(session.node.clone(), sender.clone())?;
    let mut terminal = TerminalGuard::open().map_err(terminal_failure)?;
    threads::spawn_keyboard(sender)?;

    let mut view = View::new(pattern);
    let mut needs_drawing = true;
    while !session.stop.requested() && !terminal.is_hung_up() {
        if needs_drawing {
            terminal.draw(|frame| draw::draw(frame, &mut view)).map_err(terminal_failure)?;
        }
        // The messages that have queued up share one drawing.
        let first = messages.recv_timeout(STOP_CHECK_INTERVAL).ok();
        needs_drawing = first.is_some();
        for message in first.into_iter().chain(messages.try_iter().take(MAX_QUEUED_MESSAGES)) {
            match handle(message, &mut view, &sampler).map_err(terminal_failure)? {
                Some(Action::Quit) => return Ok(()),
                Some(Action::StartSampling(subject)) => sampler.sample(subject),
                Some(Action::StopSampling) => sampler.stop(),
                None => {}
            }
        }
    }
    Ok(())
}

/// Applies a message to the view, and returns what the user asks of the loop, if anything.
fn handle(message: Message, view: &mut View, sampler: &Sampler) -> io::Result<Option<Action>> {
    match message {
        Message::Overview(overview) => view.update(overview),
        Message::Warning(warning) => view.warn(warning),
        Message::Schema { request, lines } if sampler.is_latest(request) => view.set_schema(lines),
        Message::Sample { request, line } if sampler.is_latest(request) => view.add_sample(line),
        Message::Schema { .. } | Message::Sample { .. } => {}
        Message::Input(input) => {
            // Any other input, such as a new size of the terminal, needs only a new drawing.
            if let Some(key) = input?.as_key_press_event() {
                return Ok(view.press(key));
            }
        }
    }
    Ok(None)
}

fn terminal_failure(error: io::Error) -> Failure {
    Failure::failed(format_args!("cannot use the terminal: {error}"))
}
