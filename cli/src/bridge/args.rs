//! The flags of `fanfare bridge nats`, which every build has.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use fanfare::Pattern;

/// The longest name of a site or a stream. NATS makes file names of the names of streams and consumers.
const MAX_NAME_CHARS: usize = 64;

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
    // These are not parsed here, because clap would repeat a bad URL with any password in it.
    #[arg(value_name = "URL", required = true)]
    pub servers: Vec<String>,
    /// This site's name, which no other site has
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub site: String,
    /// Send these subjects to NATS; repeatable
    #[arg(long, value_name = "PATTERN", value_parser = parse_pattern)]
    pub export: Vec<Pattern>,
    /// Export these subjects though they have keys of their own, which NATS does not keep; repeatable
    #[arg(long, value_name = "PATTERN", requires = "export")]
    pub expose: Vec<String>,
    /// Bring these subjects from NATS; repeatable
    #[arg(long, value_name = "PATTERN", value_parser = parse_pattern)]
    pub import: Vec<Pattern>,
    /// The levels that come before each subject in NATS
    #[arg(long, value_name = "SUBJECT", default_value = "fanfare", value_parser = parse_prefix)]
    pub prefix: String,
    /// Go through this JetStream stream, which is created if need be [default: core NATS]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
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

/// Whether `text` is safe both as a level of a NATS subject and as a file name.
fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn parse_name(text: &str) -> Result<String, String> {
    if !is_plain(text) || text.len() > MAX_NAME_CHARS {
        return Err(format!("give 1 to {MAX_NAME_CHARS} ASCII letters, digits, - and _"));
    }
    Ok(text.to_owned())
}

fn parse_prefix(text: &str) -> Result<String, String> {
    let max_chars = fanfare::limits::SUBJECT_CHARS;
    // NATS clients get their replies under `_INBOX`.
    if !text.split('.').all(is_plain) || text.len() > max_chars || text.starts_with("_INBOX") {
        return Err(format!(
            "give levels of ASCII letters, digits, - and _, joined by dots, in at most {max_chars} characters \
             and outside _INBOX"
        ));
    }
    Ok(text.to_owned())
}

fn parse_pattern(text: &str) -> Result<Pattern, String> {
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
