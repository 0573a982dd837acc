//! Takes the terminal over, and gives it back after a return, an error, a signal or a panic.

use std::io::{self, IsTerminal, Stdout};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::{Frame, Terminal};
use signal_hook::consts::{SIGHUP, SIGQUIT};

use crate::exit::Failure;

/// Refuses to go on without a terminal.
pub fn check() -> Result<(), Failure> {
    let cause = if !io::stdout().is_terminal() {
        "standard output is not one"
    } else if !io::stdin().is_terminal() {
        "standard input is not one"
    } else if std::env::var_os("TERM").is_some_and(|name| name == "dumb") {
        "TERM is dumb"
    } else {
        return Ok(());
    };
    Err(Failure::invalid(format_args!(
        "top needs a terminal, and {cause}; in a script, use `fanfare list` or `fanfare export`"
    )))
}

pub struct Screen {
    /// Its own `drop` would panic on a terminal that has gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>,
    hung_up: Arc<AtomicBool>,
}

fn restore() {
    // These fail only if there is no terminal left to restore.
    let _ = terminal::disable_raw_mode();
    let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let hung_up = Arc::new(AtomicBool::new(false));
        for signal in [SIGHUP, SIGQUIT] {
            signal_hook::flag::register(signal, Arc::clone(&hung_up))?;
        }
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?),
            hung_up,
        };
        let print = std::panic::take_hook();
        // Whichever thread panics, the screen would go on showing what is no longer true.
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            print(panic);
            std::process::exit(101);
        }));
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, terminal::Clear(terminal::ClearType::All))?;
        Ok(screen)
    }

    /// Whether a signal has come that would otherwise have ended the process at once.
    pub fn is_hung_up(&self) -> bool {
        self.hung_up.load(Ordering::Relaxed)
    }

    /// It follows the terminal's size.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.terminal.draw(draw).map(drop)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}
