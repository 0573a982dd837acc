//! The live view, on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use fanfare::StructuredConsumer;
use fanfare::directory::Change;
use fanfare_test_process::{HANG_TIMEOUT, Process, Signal, command};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use crate::Domain;

#[fanfare::interface]
trait Quotes {
    fn quote(&mut self, symbol: &str, price: u32);
}

/// The user's end of a pseudo-terminal. It interprets only the escape sequences that move the cursor or clear
/// the screen.
struct Terminal {
    keys: File,
    output: Receiver<Vec<u8>>,
    written: Vec<u8>,
}

impl Terminal {
    fn run_top(domain: &Domain) -> (Self, Process) {
        let near = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::unlockpt(&near).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let far = rustix::fs::open(pty::ptsname(&near, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
        let (mut screen, (sender, output)) = (File::from(near.try_clone().unwrap()), mpsc::channel());
        let terminal = Self { keys: near.into(), output, written: Vec::new() };
        terminal.resize(80, 24);
        let mut top = command("setsid");
        top.args(["--ctty", env!("CARGO_BIN_EXE_fanfare"), "top", "--domain", &domain.0])
            .env("TERM", "xterm");
        let process = Process::start(top.stdin(far.try_clone().unwrap()).stdout(far));
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while screen
                .read(&mut bytes)
                .is_ok_and(|len| len > 0 && sender.send(bytes[..len].to_vec()).is_ok())
            {}
        });
        (terminal, process)
    }

    fn resize(&self, ws_col: u16, ws_row: u16) {
        termios::tcsetwinsize(&self.keys, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    }

    fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    fn lines(&self) -> Vec<String> {
        let (mut cells, mut row, mut column) = (vec![[' '; 200]; 60], 0, 0);
        for part in String::from_utf8_lossy(&self.written).split("\u{1b}[") {
            let Some(end) = part.find(|c: char| c.is_ascii_alphabetic()) else { continue };
            match (&part[end..=end], part[..end].split_once(';')) {
                ("H", Some((y, x))) => {
                    (row, column) = (y.parse::<usize>().unwrap() - 1, x.parse::<usize>().unwrap() - 1)
                }
                ("J", _) => cells.fill([' '; 200]),
                _ => {}
            }
            for character in part[end + 1..].chars() {
                cells[row][column] = character;
                column += 1;
            }
        }
        cells.iter().map(String::from_iter).collect()
    }

    #[track_caller]
    fn until(&mut self, holds: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + HANG_TIMEOUT;
        while !holds(self) {
            match self.output.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(bytes) if Instant::now() < deadline => self.written.extend(bytes),
                _ => panic!("the screen stays as\n{}", self.lines().join("\n")),
            }
        }
    }

    /// Waits for a line that has all of `parts`.
    #[track_caller]
    fn shows(&mut self, parts: &[&str]) {
        self.until(|terminal| {
            terminal.lines().iter().any(|line| parts.iter().all(|part| line.contains(part)))
        });
    }

    fn is_raw(&self) -> bool {
        !termios::tcgetattr(&self.keys).unwrap().local_modes.contains(LocalModes::ECHO | LocalModes::ICANON)
    }
}

#[test]
fn top_names_who_holds_a_supplier_back_and_follows_the_size_of_the_terminal() {
    let domain = Domain::new();
    let node = domain.settings().stall_timeout(Duration::MAX).open().unwrap();
    let _full: StructuredConsumer = node.consumer("market.*").capacity(20).open().unwrap();
    let mut quotes: QuotesSupplier = node.supplier("market.nyse").open().unwrap();
    (0..20).for_each(|price| quotes.quote("ACME", price).unwrap());
    let (mut terminal, _top) = Terminal::run_top(&domain);
    let name = format!("{}]/1", std::process::id());
    terminal.shows(&["1 node", "1 subject (1 held back)"]);
    terminal.shows(&["market.nyse", &name]);
    terminal.shows(&[&name, "market.*", "20/20"]);
    terminal.resize(1, 1);
    terminal.until(|terminal| terminal.lines()[0].trim() == "…");
    terminal.resize(180, 50);
    terminal.shows(&[&node.id().to_string(), "127.0.0.1:"]);
}

#[test]
fn top_consumes_only_a_subject_that_is_opened_and_only_passively_until_it_has_its_samples() {
    let domain = Domain::new();
    let node = domain.node();
    let mut quotes: QuotesSupplier = node.supplier("market.nyse").open().unwrap();
    let _picky: QuotesConsumer = node.consumer("market.*").filter("price > 100").open().unwrap();
    let (mut terminal, _top) = Terminal::run_top(&domain);
    terminal.shows(&["market.nyse"]);
    let mut directory = node.directory("#").unwrap();
    while directory.try_recv().is_ok() {}
    assert_eq!(directory.consumers().len(), 1);
    terminal.press("\r");
    terminal.shows(&["fn quote(&mut self, symbol: &str, price: u32)"]);
    terminal.shows(&["price > 100"]);
    assert!(
        matches!(directory.recv_timeout(HANG_TIMEOUT), Ok(Change::Demanded(topic)) if topic.subject() == "market.nyse")
    );
    assert!(directory.consumers().iter().any(|sampler| sampler.passive && sampler.group.is_none()));
    quotes.wait_for_consumers(2, HANG_TIMEOUT).unwrap();
    (0..10).for_each(|price| quotes.quote("\u{1b}[2J\u{202e}", price).unwrap());
    terminal.shows(&[r#"quote {"symbol":"\u001b[2J\u202e","price":0}"#]);
    assert!(matches!(directory.recv_timeout(HANG_TIMEOUT), Ok(Change::Abandoned(_))));
}

#[test]
fn top_shows_a_pattern_with_the_consumers_of_its_subjects_and_samples_with_their_own_subjects() {
    let domain = Domain::new();
    let node = domain.node();
    let mut quotes: QuotesSupplier = node.supplier("market.#").open().unwrap();
    let _one: QuotesConsumer = node.consumer("market.nyse.BOLT").filter("price > 100").open().unwrap();
    let (mut terminal, _top) = Terminal::run_top(&domain);
    terminal.shows(&["market.#"]);
    terminal.press("\r");
    terminal.shows(&["price > 100"]);
    quotes.wait_for_consumers(2, HANG_TIMEOUT).unwrap();
    quotes.to("market.lse.ACME").quote("ACME", 7).unwrap();
    terminal.shows(&[r#"market.lse.ACME quote {"symbol":"ACME","price":7}"#]);
}

#[test]
fn top_gives_the_terminal_back_after_a_key_or_a_signal() {
    let signals = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT].map(Err);
    for ending in [Ok("q"), Ok("\u{3}")].into_iter().chain(signals) {
        let (mut terminal, mut top) = Terminal::run_top(&Domain::new());
        terminal.shows(&["No other node", "--interface"]);
        assert!(terminal.is_raw());
        match ending {
            Ok(key) => terminal.press(key),
            Err(signal) => top = top.signal(signal),
        }
        // The command leaves the alternate screen, and shows the cursor.
        terminal.until(|terminal| terminal.written.ends_with(b"\x1b[?1049l\x1b[?25h"));
        assert!(!terminal.is_raw(), "{ending:?}");
        top.wait().exits(0);
    }
}

#[test]
fn top_without_a_terminal_or_with_a_bad_pattern_says_so_and_draws_nothing() {
    let domain = Domain::new();
    assert!(domain.run("top", "").exits(2).says("needs a terminal").says("fanfare export").out.is_empty());
    domain.run("top a..b", "").exits(2).says("empty level");
}
