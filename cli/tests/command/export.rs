//! `fanfare export`: what a scrape holds, and how the server treats clients that misbehave.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;

use fanfare::StructuredSupplier;
use fanfare_test_process::{HANG_TIMEOUT, Process, Signal};

use crate::Domain;

/// Starts `fanfare export` on a free port, which its `listening` line gives.
fn export(domain: &Domain, pattern: &str) -> (Process, SocketAddr) {
    let (errors, writer) = std::io::pipe().unwrap();
    let process =
        Process::start(domain.command(&format!("export {pattern} --listen 127.0.0.1:0")).stderr(writer));
    let mut lines = BufReader::new(errors).lines().map(Result::unwrap);
    let address = lines
        .find_map(|line| line.strip_prefix("listening on http://")?.strip_suffix("/metrics")?.parse().ok());
    thread::spawn(|| lines.count());
    (process, address.expect("it says where it listens"))
}

/// Opens a connection, and writes `sent` to it.
fn connect(address: SocketAddr, sent: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(HANG_TIMEOUT)).unwrap();
    stream.write_all(sent.as_bytes()).unwrap();
    stream
}

/// The whole response to a request that has this first line and no headers.
fn ask(address: SocketAddr, line: &str) -> String {
    std::io::read_to_string(connect(address, &format!("{line}\r\n\r\n"))).unwrap()
}

#[test]
fn a_supplier_on_a_pattern_is_one_series_whatever_its_subjects() {
    let domain = Domain::new();
    let mut sub = domain.start("sub a.*").listening();
    let _publisher = domain.start("pub a.* --subject-field n").feed("{\"n\":1}\n{\"n\":2}\n");
    sub.line();
    sub.line();
    let (_process, address) = export(&domain, "a.1");
    let text = ask(address, "GET /metrics HTTP/1.0");
    let sent: Vec<_> =
        text.lines().filter(|line| line.starts_with("fanfare_supplier_sequenced_total{")).collect();
    assert!(
        matches!(sent[..], [line] if line.contains(r#"subject="a.*""#) && line.ends_with("} 2")),
        "{text}"
    );
}

#[test]
fn a_scrape_has_the_counters_of_other_processes_with_their_names_as_text() {
    let domain = Domain::new();
    let mut sub = domain.start("sub a.* --capacity 77").listening();
    let _publisher = domain.start("pub a.\"\\\u{202e}}").feed("{}\n{}\n{}\n");
    let _other = domain.start("sub b").listening();
    for _ in 0..3 {
        sub.line();
    }
    let (process, address) = export(&domain, "a.#");
    let text = ask(address, "GET /metrics HTTP/1.0");
    assert!(text.starts_with("HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4"), "{text}");
    let series =
        |name: &str| text.lines().filter(|line| line.starts_with(&format!("{name}{{"))).collect::<Vec<_>>();
    let ([sent], [capacity]) =
        (&*series("fanfare_supplier_sequenced_total"), &*series("fanfare_consumer_capacity"))
    else {
        panic!("{text}")
    };
    assert!(
        sent.contains(r#"program="fanfare",subject="a.\"\\\\u{202e}}","#) && sent.ends_with("} 3"),
        "{sent}"
    );
    assert!(capacity.contains(r#"patterns="a.*""#) && capacity.ends_with("} 77"), "{capacity}");
    assert_eq!(series("fanfare_node_up").iter().filter(|line| line.ends_with("} 1")).count(), 4);
    process.signal(Signal::TERM).wait().exits(0);
}

#[test]
fn a_response_is_chunked_for_a_client_that_reads_chunks_and_other_requests_are_told_what_to_ask() {
    let (_process, address) = export(&Domain::new(), "#");
    let chunked = ask(address, "GET /metrics HTTP/1.1");
    let (size, rest) = chunked.split_once("chunked\r\n\r\n").unwrap().1.split_once("\r\n").unwrap();
    assert_eq!(&rest[usize::from_str_radix(size, 16).unwrap()..], "\r\n0\r\n\r\n");
    // HEAD gets the same head, except that no body means no `Transfer-Encoding`.
    let (head, _) = chunked.split_once("Transfer-Encoding").unwrap();
    assert_eq!(ask(address, "HEAD /metrics HTTP/1.1"), format!("{head}\r\n"));
    assert!(ask(address, "GET / HTTP/1.1").ends_with("the metrics are at /metrics\n"));
    assert!(ask(address, &format!("GET /{} HTTP/1.1", "x".repeat(20_000))).starts_with("HTTP/1.1 431"));
}

#[test]
fn silent_clients_and_one_that_does_not_read_keep_nobody_from_scraping_and_the_oldest_are_closed() {
    let domain = Domain::new();
    let node = domain.node();
    // The response is far more than the kernel buffers.
    let open = |n| node.supplier(format!("{n}.{}", "語".repeat(250))).open().unwrap();
    let _suppliers: Vec<StructuredSupplier> = (0..1000).map(open).collect();
    let (_process, address) = export(&domain, "#");
    let _unread = connect(address, "GET /metrics HTTP/1.1\r\n\r\n");
    let mut silent: Vec<_> =
        ["", "GET /met"].repeat(40).into_iter().map(|sent| connect(address, sent)).collect();
    assert!(ask(address, "GET /metrics HTTP/1.1").ends_with("\r\n0\r\n\r\n"));
    silent[0].set_nonblocking(true).unwrap();
    assert_eq!(silent[0].read(&mut [0]).map_err(|error| error.kind()), Ok::<_, ErrorKind>(0));
}

#[test]
fn an_address_that_is_taken_or_is_none_is_refused_with_the_flag() {
    let (domain, taken) = (Domain::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    domain
        .run(&format!("export --listen {address}"), "")
        .exits(1)
        .says(&address.to_string())
        .says("--listen");
    domain.run("export --listen 9473", "").exits(2).says("an IP address and a port");
    domain.run("export a..b --listen 127.0.0.1:0", "").exits(2).says("empty level");
}
