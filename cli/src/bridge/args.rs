//! The flags of `fanfare bridge nats`, which every build has.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use fanfare::Pattern;

/// NATS makes file names of streams and consumers.
const NAME_CHARS: usize = 64;

const ENVIRONMENT: &str = "\
Environment:
  FANFARE_NATS_USER, FANFARE_NATS_PASSWORD  a user and its password
  FANFARE_NATS_TOKEN                        a token";

#[derive(Debug, Args)]
#[command(
    group(ArgGroup::new("subjects").args(["export", "import"]).required(true).multiple(true)),
    after_help = ENVIRONMENT
)]
pub struct Nats {
    /// The servers of one cluster, such as nats://host:4222 or tls://host
    // Plain text, because clap would repeat a bad one with any password in it.
    #[arg(value_name = "URL", required = true)]
    pub servers: Vec<String>,
    /// This site's name, which no other site has
    #[arg(long, value_name = "NAME", value_parser = name)]
    pub site: String,
    /// Send these subjects to NATS; repeatable
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    pub export: Vec<Pattern>,
    /// Bring these subjects from NATS; repeatable
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    pub import: Vec<Pattern>,
    /// The levels that come before each subject in NATS
    #[arg(long, value_name = "SUBJECT", default_value = "fanfare", value_parser = prefix)]
    pub prefix: String,
    /// Go through this JetStream stream, which is created if need be [default: core NATS]
    #[arg(long, value_name = "NAME", value_parser = name)]
    pub stream: Option<String>,
    /// Export each event as a JSON envelope, for programs in other languages [default: whole]
    #[arg(long, requires = "export")]
    pub json: bool,
    /// A NATS credentials file, with a user's JWT and seed
    #[arg(long, value_name = "FILE")]
    pub credentials: Option<PathBuf>,
    /// Require TLS, and trust these PEM certificates [default: the system's]
    #[arg(long, value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// Require TLS, and show this PEM certificate
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// End standard error with one JSON line of counters
    #[arg(long)]
    pub stats: bool,
}

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn name(text: &str) -> Result<String, String> {
    let is_valid = is_plain(text) && text.len() <= NAME_CHARS;
    is_valid.then(|| text.to_owned()).ok_or(format!("give 1 to {NAME_CHARS} ASCII letters, digits, - and _"))
}

fn prefix(text: &str) -> Result<String, String> {
    let most = fanfare::limits::SUBJECT_CHARS;
    let is_valid = text.split('.').all(is_plain) && text.len() <= most && !text.starts_with("_INBOX");
    is_valid.then(|| text.to_owned()).ok_or(format!(
        "give levels of ASCII letters, digits, - and _, joined by dots, in at most {most} characters \
         and outside _INBOX"
    ))
}

fn pattern(text: &str) -> Result<Pattern, String> {
    if text.starts_with("_fanfare.") {
        return Err("Fanfare's own subjects stay within their site".to_owned());
    }
    if text.rsplit('.').next() == Some(">") {
        return Err("give a Fanfare pattern, in which # stands for any number of levels".to_owned());
    }
    Pattern::parse(text).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use crate::commands::Cli;

    #[test]
    fn bad_flags_are_bad_usage_and_the_message_says_what_to_give() {
        for (flags, advice) in [
            ("--site a", "--export"),
            ("--export x", "--site"),
            ("--site a.b --export x", "letters, digits"),
            ("--site a --export x --stream a/b", "letters, digits"),
            ("--site a --export x --prefix a.*", "joined by dots"),
            ("--site a --export x --prefix $JS", "joined by dots"),
            ("--site a --import x.>", "# stands for"),
            ("--site a --import _fanfare.#", "stay within their site"),
            ("--site a --import x --json", "--export"),
            ("--site a --import x --tls-cert c", "--tls-key"),
        ] {
            let error =
                Cli::try_parse_from(format!("fanfare bridge nats host {flags}").split(' ')).unwrap_err();
            assert_eq!(error.exit_code(), 2, "{flags}");
            assert!(error.to_string().contains(advice), "{flags}: {error}");
        }
    }
}
