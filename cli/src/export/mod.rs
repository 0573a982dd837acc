//! `fanfare export`: serves the domain's counters to Prometheus.
//!
//! - `server` accepts connections, bounds their number and their time, and lets hyper speak HTTP on each.
//! - `response` answers one request, and streams the metrics into the answer.
//!
//! This file reads the flags, and surveys the domain for a scrape.

mod response;
mod server;

use std::io;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use fanfare::Directory;
use fanfare::directory::Survey;
use tokio::net::TcpListener;

use self::response::Responder;
use crate::args::Network;
use crate::exit::Failure;
use crate::notices::say;
use crate::session::Session;
use crate::signals::STOP_CHECK_INTERVAL;

/// How long a scrape waits for nodes to answer. Prometheus gives up after 10 s by default.
const SURVEY_TIMEOUT: Duration = Duration::from_secs(2);

/// Scrapes this soon after a survey share it, so that many clients cost the domain no more than one.
const MAX_SURVEY_AGE: Duration = Duration::from_millis(500);

#[derive(Debug, clap::Args)]
pub struct Export {
    /// The subjects whose suppliers and consumers to export
    #[arg(default_value = "#")]
    pattern: String,
    /// Where to serve /metrics; whoever reaches it sees the domain's names and counters
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9473", value_parser = parse_address)]
    listen: SocketAddr,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "give an IP address and a port, such as 0.0.0.0:9473 or [::1]:9473")
}

pub fn run(args: &Export, network: &Network) -> Result<ExitCode, Failure> {
    let session = Session::open(network)?;
    let surveys = SurveyCache { directory: session.node.directory(&args.pattern)?, latest: Mutex::default() };
    let responder = Responder::new(server::MAX_CONNECTIONS, move |out| surveys.get().write_prometheus(out));

    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::thread)?;
    let cannot_listen = |error: io::Error| {
        Failure::failed(format_args!("cannot listen on {}: {error}; choose with --listen", args.listen))
    };
    let listener = runtime.block_on(TcpListener::bind(args.listen)).map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    say(format_args!("listening on http://{address}/metrics"));

    runtime.spawn(server::serve(listener, responder));
    runtime.block_on(async {
        while !session.stop.requested() {
            tokio::time::sleep(STOP_CHECK_INTERVAL).await;
        }
    });
    // A scrape that is under way must not hold the exit back.
    runtime.shutdown_background();
    Ok(session.end(Ok(()), None::<()>))
}

/// Surveys the domain when it is scraped, and never otherwise.
struct SurveyCache {
    directory: Directory,
    /// Locked during a survey, so that scrapes which come meanwhile wait for that one.
    latest: Mutex<Option<CachedSurvey>>,
}

struct CachedSurvey {
    survey: Arc<Survey>,
    finished_at: Instant,
}

impl SurveyCache {
    /// A recent survey. This blocks for up to [`SURVEY_TIMEOUT`].
    fn get(&self) -> Arc<Survey> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached) = &*latest
            && cached.finished_at.elapsed() < MAX_SURVEY_AGE
        {
            return Arc::clone(&cached.survey);
        }
        // A large domain's survey takes much memory, so the old one goes first.
        *latest = None;
        let survey = Arc::new(self.directory.survey(SURVEY_TIMEOUT));
        *latest = Some(CachedSurvey { survey: Arc::clone(&survey), finished_at: Instant::now() });
        survey
    }
}
