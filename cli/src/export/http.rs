//! As much of HTTP/1.1 as a scrape needs: one request, one response, and then the connection closes.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::sync::Arc;

use fanfare::directory::Survey;

use super::server::Client;

/// The most bytes in a request's line and headers.
const HEAD_BYTES: u64 = 16 * 1024;
/// The response is written in pieces of this size, and is never in memory as a whole.
const CHUNK_BYTES: usize = 32 * 1024;

/// A request for the metrics.
#[derive(Debug, PartialEq, Eq)]
struct Scrape {
    wants_body: bool,
    /// Whether the client reads chunks, by which it can tell a response that was cut short.
    is_chunked: bool,
}

/// A status line, and what to tell a person.
type Refusal = (&'static str, &'static str);

fn read_request(input: impl Read) -> io::Result<Result<Scrape, Refusal>> {
    let mut input = BufReader::new(input.take(HEAD_BYTES));
    let (mut first, mut line) = (Vec::new(), Vec::new());
    input.read_until(b'\n', &mut first)?;
    let first = String::from_utf8_lossy(&first);
    let request = match *first.split_ascii_whitespace().collect::<Vec<_>>() {
        [method, target, version @ ("HTTP/1.0" | "HTTP/1.1")] => Some((method, target, version)),
        _ => None,
    };
    while request.is_some() && !matches!(&*line, b"\r\n" | b"\n") {
        line.clear();
        if input.read_until(b'\n', &mut line)? == 0 {
            break;
        }
    }
    Ok(match request.filter(|_| !line.is_empty()) {
        None if input.get_ref().limit() == 0 => {
            Err(("431 Request Header Fields Too Large", "the request is over the limit of 16 KiB"))
        }
        None => Err(("400 Bad Request", "this is not a whole request in plain HTTP/1.1")),
        Some((_, target, _)) if target.split('?').next() != Some("/metrics") => {
            Err(("404 Not Found", "the metrics are at /metrics"))
        }
        Some((method @ ("GET" | "HEAD"), _, version)) => {
            Ok(Scrape { wants_body: method == "GET", is_chunked: version == "HTTP/1.1" })
        }
        Some(_) => Err(("405 Method Not Allowed", "use GET")),
    })
}

pub fn answer(mut client: &Client, survey: impl FnOnce() -> Arc<Survey>) -> io::Result<()> {
    let head = |status: &str, more: &str| {
        let kind = "text/plain; version=0.0.4; charset=utf-8";
        format!(
            "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nAllow: GET, HEAD\r\nConnection: close\r\n{more}\r\n"
        )
    };
    match read_request(client)? {
        Err((status, cause)) => {
            let head = head(status, &format!("Content-Length: {}\r\n", cause.len() + 1));
            client.write_all(format!("{head}{cause}\n").as_bytes())?;
        }
        Ok(Scrape { wants_body, is_chunked }) => {
            client.begin_answer();
            let encoding = if is_chunked { "Transfer-Encoding: chunked\r\n" } else { "" };
            client.write_all(head("200 OK", encoding).as_bytes())?;
            if wants_body {
                let mut body = BufWriter::with_capacity(CHUNK_BYTES, Body { client, is_chunked });
                survey().write_prometheus(&mut body)?;
                body.flush()?;
                client.write_all(if is_chunked { b"0\r\n\r\n" } else { b"" })?;
            }
        }
    }
    client.finish()
}

struct Body<'a> {
    client: &'a Client,
    is_chunked: bool,
}

impl Write for Body<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_chunked && !bytes.is_empty() {
            self.client.write_all(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())?;
        } else {
            self.client.write_all(bytes)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(request: impl Read) -> &'static str {
        read_request(request).unwrap().map_or_else(|(status, _)| &status[..3], |_| "200")
    }

    #[test]
    fn only_a_whole_get_or_head_of_the_metrics_is_a_scrape() {
        let cases: [(&[u8], _); 8] = [
            (b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n", "200"),
            (b"HEAD /metrics?a=b HTTP/1.0\n\n", "200"),
            (b"GET / HTTP/1.1\r\n\r\n", "404"),
            (b"POST /metrics HTTP/1.1\r\n\r\n", "405"),
            (b"GET /metrics HTTP/1.1\r\nHost: x\r\n", "400"),
            (b"GET /metrics HTTP/2\r\n\r\n", "400"),
            (b"\x16\x03\x01\xff\n", "400"),
            (b"", "400"),
        ];
        for (request, expected) in cases {
            assert_eq!(status(request), expected, "{}", request.escape_ascii());
        }
    }

    #[test]
    fn a_request_without_end_is_refused_at_the_limit() {
        assert_eq!(status(io::repeat(b'x')), "431");
        assert_eq!(status(b"GET /metrics HTTP/1.1\r\n".chain(io::repeat(b'x'))), "431");
    }
}
