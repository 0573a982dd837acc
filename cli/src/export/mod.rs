//! `fanfare export`: serves the domain's counters to Prometheus.
//!
//! - `server` keeps the connections bounded, and `http` reads a request and writes its response.

mod http;
mod server;

use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use fanfare::Directory;
use fanfare::directory::Survey;

use crate::args::Network;
use crate::exit::Failure;
use crate::notices::say;
use crate::session::Session;
use crate::signals::GLANCE;

/// How long a scrape waits for nodes. Prometheus gives up after 10 s by default.
const PATIENCE: Duration = Duration::from_secs(2);
/// Scrapes this soon after a survey share it, so that many clients cost the domain no more than one.
const FRESH_FOR: Duration = Duration::from_millis(500);

#[derive(Debug, clap::Args)]
pub struct Export {
    /// The subjects whose suppliers and consumers to export
    #[arg(default_value = "#")]
    pattern: String,
    /// Where to serve /metrics; whoever reaches it sees the domain's names and counters
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9473", value_parser = address)]
    listen: SocketAddr,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "give an IP address and a port, such as 0.0.0.0:9473 or [::1]:9473")
}

/// Surveys the domain when it is scraped, and never otherwise.
struct Source {
    directory: Directory,
    latest: Mutex<Option<(Instant, Arc<Survey>)>>,
}

impl Source {
    fn survey(&self) -> Arc<Survey> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|(taken, _)| taken.elapsed() >= FRESH_FOR);
        let take = || {
            let survey = self.directory.survey(PATIENCE);
            (Instant::now(), Arc::new(survey))
        };
        Arc::clone(&latest.get_or_insert_with(take).1)
    }
}

pub fn run(args: &Export, network: &Network) -> Result<ExitCode, Failure> {
    let session = Session::open(network)?;
    let source = Source { directory: session.node.directory(&args.pattern)?, latest: Mutex::default() };
    let refuse = |error| {
        Failure::failed(format_args!("cannot listen on {}: {error}; choose with --listen", args.listen))
    };
    let listener = TcpListener::bind(args.listen).map_err(refuse)?;
    let address = listener.local_addr().map_err(refuse)?;
    // It has nothing to finish, so it ends with the process.
    let serve = move || server::serve(&listener, move |client| http::answer(client, || source.survey()));
    thread::Builder::new().name("server".to_owned()).spawn(serve).map_err(Failure::thread)?;
    say(format_args!("listening on http://{address}/metrics"));
    while !session.stop.requested() {
        thread::sleep(GLANCE);
    }
    Ok(session.end(Ok(()), None::<()>))
}
