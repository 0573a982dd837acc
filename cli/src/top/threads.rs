//! The threads that wait on behalf of the drawing loop, and the messages that they send to it.

use std::io;
use std::sync::mpsc::SyncSender;
use std::thread;
use std::time::{Duration, Instant};

use fanfare::{Node, Notice};
use ratatui::crossterm::event::{self, Event};

use super::model::Model;
use super::rows::Overview;
use crate::exit::Failure;

/// The time from the start of one survey to the start of the next.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
/// A node that takes longer to answer is shown as silent. Its late answer counts for the next survey.
const SURVEY_TIMEOUT: Duration = Duration::from_millis(900);
/// The shortest pause between two surveys, even after one that has overrun its interval.
const MIN_SURVEY_DELAY: Duration = Duration::from_millis(100);

/// What a thread tells the drawing loop.
pub enum Message {
    /// The rows that the latest survey gives.
    Overview(Overview),
    /// A key, or another event of the terminal.
    Input(io::Result<Event>),
    /// The schema of a sampled subject. `request` is the number of the sampler's request that this answers.
    Schema {
        request: u64,
        lines: Vec<String>,
    },
    /// One event of a sampled subject, for the sampler's request with the number `request`.
    Sample {
        request: u64,
        line: String,
    },
    Warning(String),
}

/// Starts a thread that is never joined. Once the drawing loop has ended, the thread ends when it next fails
/// to send a message, or else with the process.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    thread::Builder::new().name(name.to_owned()).spawn(work).map_err(Failure::thread)?;
    Ok(())
}

/// Starts the thread that surveys the subjects matching `pattern`. The command's own node is left out of the
/// rows.
pub fn spawn_surveys(node: &Node, pattern: &str, messages: SyncSender<Message>) -> Result<(), Failure> {
    let directory = node.directory(pattern)?;
    let own_node = node.id();
    spawn("survey", move || {
        let mut model = Model::default();
        loop {
            let next_survey = Instant::now() + SURVEY_INTERVAL;
            let mut survey = directory.survey(SURVEY_TIMEOUT);
            survey.nodes.retain(|node| node.id != own_node);
            survey.silent.retain(|node| node.id != own_node);
            let overview = model.update(survey, directory.consumers());
            if messages.send(Message::Overview(overview)).is_err() {
                return;
            }
            thread::sleep(next_survey.saturating_duration_since(Instant::now()).max(MIN_SURVEY_DELAY));
        }
    })
}

/// Starts the thread that passes on the warnings of `node`.
pub fn spawn_warnings(node: &Node, messages: SyncSender<Message>) -> Result<(), Failure> {
    let notices = node.notices();
    spawn("notices", move || {
        for notice in notices.filter(Notice::is_warning) {
            if messages.send(Message::Warning(notice.to_string())).is_err() {
                return;
            }
        }
    })
}

/// Starts the thread that reads the terminal's input.
pub fn spawn_keyboard(messages: SyncSender<Message>) -> Result<(), Failure> {
    spawn("keys", move || while messages.send(Message::Input(event::read())).is_ok() {})
}
