//! `fanfare top`: a live view of the domain in the terminal.
//!
//! - `model` turns surveys into rows with rates, and `sampler` looks at the subject that is opened.
//! - `view` is where the user is, `draw` lays the screen out, `columns` fills its tables, and `text` their cells.
//! - `screen` takes the terminal over and gives it back.
//!
//! Whatever may wait has a thread, and all of them report to one loop that only draws.

mod columns;
mod draw;
mod model;
mod sampler;
mod screen;
#[cfg(test)]
mod tests;
mod text;
mod view;

use std::io;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use fanfare::{Directory, Node, NodeId};
use ratatui::crossterm::event::{self, Event};

use self::model::{Model, Overview};
use self::sampler::Sampler;
use self::screen::Screen;
use self::view::{Action, View};
use crate::args::Network;
use crate::exit::Failure;
use crate::session::Session;
use crate::signals::{GLANCE, Stop};

/// The time between surveys.
const INTERVAL: Duration = Duration::from_secs(1);
/// A node that takes longer is shown as silent. Its late answer counts for the next survey.
const PATIENCE: Duration = Duration::from_millis(900);
/// The threads wait when this many of their reports are not drawn yet.
const UNREAD: usize = 4;

#[derive(Debug, clap::Args)]
pub struct Top {
    /// The subjects to show
    #[arg(default_value = "#")]
    pattern: String,
}

/// What the threads report.
enum News {
    Overview(Overview),
    Input(io::Result<Event>),
    /// Each with the number of the request that it answers.
    Schema(u64, Vec<String>),
    Sample(u64, String),
    Warning(String),
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    // Each ends at its next report once the loop has, or with the process.
    thread::Builder::new().name(name.to_owned()).spawn(work).map(drop).map_err(Failure::thread)
}

pub fn run(args: &Top, network: &Network) -> Result<ExitCode, Failure> {
    fanfare::Pattern::parse(&args.pattern)?;
    screen::check()?;
    // Warnings would tear the screen, so the last one has a line there.
    let session = Session::open_quiet(network)?;
    let (news, unread) = mpsc::sync_channel(UNREAD);
    let (directory, own, sender) = (session.node.directory(&args.pattern)?, session.node.id(), news.clone());
    spawn("survey", move || survey(&directory, own, &sender))?;
    let (notices, sender) = (session.node.notices(), news.clone());
    spawn("notices", move || {
        let mut warnings = notices.filter(fanfare::Notice::is_warning);
        let _ = warnings.try_for_each(|notice| sender.send(News::Warning(notice.to_string())));
    })?;
    let outcome = show(&args.pattern, &session.node, &session.stop, (news, unread));
    // Ending the session would print again the warnings that the screen has shown.
    session.node.shutdown();
    outcome.map(|()| ExitCode::SUCCESS)
}

fn survey(directory: &Directory, own: NodeId, news: &SyncSender<News>) {
    let mut model = Model::default();
    loop {
        let due = Instant::now() + INTERVAL;
        let mut survey = directory.survey(PATIENCE);
        survey.nodes.retain(|node| node.id != own);
        survey.silent.retain(|node| node.id != own);
        if news.send(News::Overview(model.update(survey, directory.consumers()))).is_err() {
            return;
        }
        thread::sleep(due.saturating_duration_since(Instant::now()).max(GLANCE));
    }
}

/// Draws until the user has had enough. The terminal is as it was when this returns.
fn show(
    pattern: &str,
    node: &Node,
    stop: &Stop,
    (news, unread): (SyncSender<News>, Receiver<News>),
) -> Result<(), Failure> {
    let failed = |error| Failure::failed(format_args!("cannot use the terminal: {error}"));
    let mut sampler = Sampler::start(node.clone(), news.clone())?;
    let mut screen = Screen::open().map_err(failed)?;
    spawn("keys", move || while news.send(News::Input(event::read())).is_ok() {})?;
    let (mut view, mut has_changed) = (View::new(pattern), true);
    while !stop.requested() && !screen.is_hung_up() {
        if has_changed {
            screen.draw(|frame| draw::draw(frame, &mut view)).map_err(failed)?;
        }
        let first = unread.recv_timeout(GLANCE).ok();
        has_changed = first.is_some();
        for news in first.into_iter().chain(unread.try_iter().take(UNREAD)) {
            match news {
                News::Overview(overview) => view.update(overview),
                News::Warning(warning) => view.warn(warning),
                News::Schema(request, lines) if sampler.is_latest(request) => view.set_schema(lines),
                News::Sample(request, line) if sampler.is_latest(request) => view.add_sample(line),
                News::Schema(..) | News::Sample(..) => {}
                News::Input(input) => {
                    match input.map_err(failed)?.as_key_press_event().and_then(|key| view.press(key)) {
                        Some(Action::Quit) => return Ok(()),
                        Some(Action::Sample(subject)) => sampler.look_at(subject),
                        None => {}
                    }
                }
            }
        }
    }
    Ok(())
}
