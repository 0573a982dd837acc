//! Where the servers are, and how the bridge gets in: TLS and credentials. No message here holds a secret.

use std::env::{self, VarError};
use std::fmt::Display;
use std::path::Path;

use async_nats::rustls::pki_types::pem::PemObject;
use async_nats::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use async_nats::{ConnectOptions, ServerAddr};

use crate::bridge::args::Nats;
use crate::exit::Failure;

const USER: &str = "FANFARE_NATS_USER";
const PASSWORD: &str = "FANFARE_NATS_PASSWORD";
const TOKEN: &str = "FANFARE_NATS_TOKEN";

/// The ways to give credentials, as messages list them.
pub const CREDENTIAL_SOURCES: &str =
    "--credentials, FANFARE_NATS_USER with FANFARE_NATS_PASSWORD, or FANFARE_NATS_TOKEN";

/// What the client needs to connect, made from the flags and the environment.
pub struct Access {
    pub servers: Vec<ServerAddr>,
    pub options: ConnectOptions,
}

impl Access {
    /// Checks all that can be checked without a network.
    pub fn new(args: &Nats) -> Result<Self, Failure> {
        let servers = args.servers.iter().map(|url| parse_server(url)).collect::<Result<_, _>>()?;
        let mut options = credentials(args.credentials.as_deref())?;
        if let Some(path) = &args.tls_ca {
            check_pem::<CertificateDer>("--tls-ca", path, "certificate")?;
            options = options.add_root_certificates(path.clone()).require_tls(true);
        }
        if let Some((certificate, key)) = args.tls_cert.as_ref().zip(args.tls_key.as_ref()) {
            check_pem::<CertificateDer>("--tls-cert", certificate, "certificate")?;
            check_pem::<PrivateKeyDer>("--tls-key", key, "private key")?;
            options = options.add_client_certificate(certificate.clone(), key.clone()).require_tls(true);
        }
        Ok(Self { servers, options })
    }
}

fn parse_server(url: &str) -> Result<ServerAddr, Failure> {
    if url.contains('@') {
        return Err(Failure::invalid(format_args!(
            "a server's URL holds credentials, which other users of the host can see; use {CREDENTIAL_SOURCES}"
        )));
    }
    match url.parse::<ServerAddr>() {
        Ok(server) if !server.is_websocket() && !server.host().is_empty() => Ok(server),
        _ => Err(Failure::invalid(format_args!(
            "{url:?} is not a server's URL, such as nats://host:4222 or tls://host"
        ))),
    }
}

fn credentials(file: Option<&Path>) -> Result<ConnectOptions, Failure> {
    match (file, variable(USER)?, variable(PASSWORD)?, variable(TOKEN)?) {
        (None, None, None, None) => Ok(ConnectOptions::new()),
        (None, Some(user), Some(password), None) => {
            Ok(ConnectOptions::with_user_and_password(user, password))
        }
        (None, None, None, Some(token)) => Ok(ConnectOptions::with_token(token)),
        (Some(path), None, None, None) => {
            // The parser needs the last line to end.
            let text = String::from_utf8_lossy(&read("--credentials", path)?).into_owned() + "\n";
            ConnectOptions::with_credentials(&text)
                .map_err(|_| unusable_file("--credentials", path, "it does not hold a user's JWT and seed"))
        }
        _ => Err(Failure::invalid(format_args!("give exactly one of {CREDENTIAL_SOURCES}"))),
    }
}

/// An environment variable. One that is empty counts as not set.
fn variable(name: &str) -> Result<Option<String>, Failure> {
    match env::var(name) {
        Ok(value) if value.is_empty() => Ok(None),
        Ok(value) => Ok(Some(value)),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(Failure::invalid(format_args!("{name} is not UTF-8"))),
    }
}

/// Fails unless the file holds a `T`. The client would read it only when it connects, and not name the flag.
fn check_pem<T: PemObject>(flag: &str, path: &Path, what: &str) -> Result<(), Failure> {
    match T::from_pem_slice(&read(flag, path)?) {
        Ok(_) => Ok(()),
        Err(_) => Err(unusable_file(flag, path, format_args!("it holds no {what} in PEM format"))),
    }
}

fn read(flag: &str, path: &Path) -> Result<Vec<u8>, Failure> {
    std::fs::read(path).map_err(|error| unusable_file(flag, path, error))
}

fn unusable_file(flag: &str, path: &Path, cause: impl Display) -> Failure {
    Failure::invalid(format_args!("{flag}: cannot use {}: {cause}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_with_a_secret_is_refused_and_not_repeated() {
        for url in ["nats://me:hunter2@host", "hunter2@host:4222", "http://me:hunter2@[host"] {
            let Err(Failure::Invalid(message)) = parse_server(url) else { panic!("{url} is accepted") };
            assert!(message.contains(PASSWORD) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_url_needs_a_host_and_a_scheme_that_is_supported() {
        assert_eq!(parse_server("host").unwrap().port(), 4222);
        assert!(parse_server("tls://[::1]:7").unwrap().tls_required());
        for url in ["", "nats://", "ws://host", "http://host", "host:port"] {
            assert_eq!(parse_server(url).unwrap_err().code(), 2, "{url}");
        }
    }
}
