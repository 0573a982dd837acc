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

/// The exit code of a Rust program whose main thread panics.
const PANIC_EXIT_CODE: i32 = 101;

/// Fails unless the command runs in a terminal that it can draw on.
pub fn require_terminal() -> Result<(), Failure> {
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

/// Keeps the terminal in raw mode and on its alternate screen, until the guard is dropped.
pub struct TerminalGuard {
    /// This is never dropped, because ratatui's `drop` panics if the terminal has gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>,
    /// Set by SIGHUP and SIGQUIT.
    hung_up: Arc<AtomicBool>,
}

/// Puts the terminal back as a shell expects it.
fn restore() {
    // These fail only if there is no terminal left to restore.
    let _ = terminal::disable_raw_mode();
    let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
}

impl TerminalGuard {
    pub fn open() -> io::Result<Self> {
        let hung_up = Arc::new(AtomicBool::new(false));
        for signal in [SIGHUP, SIGQUIT] {
            signal_hook::flag::register(signal, Arc::clone(&hung_up))?;
        }
        // The guard exists before the terminal is changed, so that an error below restores the terminal.
        let guard = Self {
            terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?),
            hung_up,
        };
        let print_panic = std::panic::take_hook();
        // A panic in any thread ends the process. Otherwise the screen would go on showing stale figures.
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            print_panic(panic);
            std::process::exit(PANIC_EXIT_CODE);
        }));
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, terminal::Clear(terminal::ClearType::All))?;
        Ok(guard)
    }

    /// Whether SIGHUP or SIGQUIT has come. Left alone, either would end the process with the terminal in raw
    /// mode.
    pub fn is_hung_up(&self) -> bool {
        self.hung_up.load(Ordering::Relaxed)
    }

    /// Draws one frame, at the size that the terminal has at this moment.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.terminal.draw(draw)?;
        Ok(())
    }
}

impl Drop for TerminalGuard {
    fn drop(&mut self) {
        restore();
    }
}
