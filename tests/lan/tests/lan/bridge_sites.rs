//! Two LANs that only a real `nats-server` joins, and a plain NATS client.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use fanfare_test_process::{HANG_TIMEOUT, Process, command};
use serde_json::Value;

use crate::network::{Lan, on_host, on_lan};

/// A LAN of two hosts. Only the one with the bridge has a second link, which ends at the server.
#[derive(Clone, Copy)]
pub struct Site {
    name: &'static str,
    /// The number of the host that runs suppliers and consumers.
    pub application: usize,
    /// The number of the host that runs the bridge.
    pub gateway: usize,
}

pub const EAST: Site = Site { name: "east", application: 1, gateway: 2 };
pub const WEST: Site = Site { name: "west", application: 4, gateway: 3 };

/// Starts the programs of a test at [`EAST`] and [`WEST`], and the server between them.
pub struct Sites<'a> {
    pub lan: &'a Lan,
    /// The test's own files.
    pub folder: PathBuf,
}

/// Runs `test` with each site on a switch of its own, and both in the domain `default`.
pub fn on_sites(test: impl FnOnce(&Sites<'_>)) {
    on_lan("4", |lan| {
        lan.ip("link add west up type bridge mcast_snooping 0");
        for host in [WEST.application, WEST.gateway] {
            lan.ip(&format!("link set p{host} master west"));
        }
        for host in [EAST.gateway, WEST.gateway] {
            lan.ip(&format!("link add wan{host} up type veth peer name wan netns h{host}"));
            lan.ip(&format!("address add 10.78.{host}.1/24 dev wan{host}"));
            lan.ip(&format!("-n h{host} address add 10.78.{host}.2/24 dev wan"));
            lan.ip(&format!("-n h{host} link set wan up"));
        }
        let name =
            std::thread::current().name().expect("a test's thread has the test's name").replace(':', "_");
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).unwrap();
        test(&Sites { lan, folder: folder.clone() });
        std::fs::remove_dir_all(folder).unwrap();
    });
}

impl Sites<'_> {
    /// Writes a file in the test's folder.
    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder.join(name), text).unwrap();
    }

    /// Starts the server beside the switches, with this config file. It keeps its streams across restarts.
    pub fn server(&self, config: &str) -> Process {
        self.write("server.conf", config);
        let mut server = command("nats-server");
        server.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        Process::start(server.args(["--config", "server.conf"]).current_dir(&self.folder))
            .saying("Server is ready")
    }

    /// How many bytes from the site's bridge have reached the server's host, and not been read.
    pub fn unread_bytes(&self, site: Site) -> u64 {
        let line = format!("-Htn state established src 10.78.{}.1", site.gateway);
        let sockets = Process::start(command("ss").args(line.split(' '))).finish().exits(0).out;
        sockets.iter().map(|socket| socket.split_whitespace().next().unwrap().parse::<u64>().unwrap()).sum()
    }

    /// A bridge of `site`, which finds files in the test's folder.
    pub fn bridge_command(&self, site: Site, flags: &str) -> Command {
        let name = if flags.contains("--site") { String::new() } else { format!(" --site {}", site.name) };
        let line = format!("bridge nats 10.78.{}.1 {flags} --stats{name}", site.gateway);
        let mut bridge = self.lan.fanfare(site.gateway, &line);
        for secret in ["USER", "PASSWORD", "TOKEN"] {
            bridge.env_remove(format!("FANFARE_NATS_{secret}"));
        }
        bridge.current_dir(&self.folder);
        bridge
    }

    pub fn bridge(&self, site: Site, flags: &str) -> Process {
        Process::start(&mut self.bridge_command(site, flags)).listening()
    }

    /// Starts the typed peer.
    pub fn peer(&self, site: Site, role: &str) -> Process {
        Process::start(&mut on_host(site.application, env!("CARGO_BIN_EXE_far-peer").as_ref(), role))
    }

    pub fn sub(&self, site: Site, line: &str) -> Process {
        Process::start(&mut self.lan.fanfare(site.application, &format!("sub {line}"))).listening()
    }

    /// Publishes `input`, and returns once the site's bridge holds it.
    pub fn publish(&self, site: Site, line: &str, input: &str) {
        let mut publisher = self.lan.fanfare(site.application, &format!("pub {line} --wait-for 1"));
        Process::start(&mut publisher).feed(input).finish().exits(0);
    }
}

/// A program in another language, which speaks NATS's text protocol itself.
pub struct PlainClient(BufReader<TcpStream>);

impl PlainClient {
    pub fn connect() -> Self {
        Self::connect_to(4222)
    }

    fn connect_to(port: u16) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(HANG_TIMEOUT)).unwrap();
        let mut client = Self(BufReader::new(socket));
        client.send(r#"CONNECT {"verbose":false,"headers":true,"echo":false}"#);
        client
    }

    fn send(&mut self, lines: &str) {
        self.0.get_mut().write_all(format!("{lines}\r\n").as_bytes()).unwrap();
    }

    /// The next line that starts with one of `starts`.
    fn line(&mut self, starts: &[&str]) -> String {
        loop {
            let mut line = String::new();
            assert!(self.0.read_line(&mut line).unwrap() > 0 && !line.starts_with("-ERR"), "{line}");
            if starts.iter().any(|start| line.starts_with(start)) {
                return line;
            } else if line.starts_with("PING") {
                self.send("PONG");
            }
        }
    }

    /// Returns once the server has the subscription.
    pub fn subscribe(&mut self, filter: &str) {
        self.send(&format!("SUB {filter} {filter}\r\nPING"));
        self.line(&["PONG"]);
    }

    pub fn publish(&mut self, subject: &str, payload: &str) {
        self.send(&format!("PUB {subject} {}\r\n{payload}", payload.len()));
    }

    pub fn publish_with(&mut self, subject: &str, header: &str, payload: &str) {
        let head = format!("NATS/1.0\r\n{header}\r\n\r\n");
        self.send(&format!(
            "HPUB {subject} {} {}\r\n{head}{payload}",
            head.len(),
            head.len() + payload.len()
        ));
    }

    /// The subject and the payload of the next message.
    pub fn next(&mut self) -> (String, Vec<u8>) {
        let line = self.line(&["MSG", "HMSG"]);
        let words: Vec<_> = line.split_whitespace().collect();
        let size = |from_end: usize| words[words.len() - from_end].parse::<usize>().unwrap();
        let mut message = vec![0; size(1)];
        self.0.read_exact(&mut message).unwrap();
        (words[1].to_owned(), message.split_off(if words[0] == "HMSG" { size(2) } else { 0 }))
    }

    /// Makes one request of the server on `port`, which a cluster with no leader does not answer. The reply is then null.
    pub fn try_ask(port: u16, subject: &str, request: &str) -> Value {
        let mut client = Self::connect_to(port);
        client.subscribe("reply");
        client.publish(&format!("{subject} reply"), request);
        client.0.get_ref().set_read_timeout(Some(Duration::from_millis(500))).unwrap();
        let mut lines = client.0.lines().map_while(Result::ok);
        lines.find_map(|line| serde_json::from_str(&line).ok()).unwrap_or_default()
    }

    /// Makes one request on a connection of its own, and returns the reply, which must be no error.
    pub fn ask(subject: &str, request: &str) -> Value {
        let mut client = Self::connect();
        client.subscribe("reply");
        client.publish(&format!("{subject} reply"), request);
        let reply: Value = serde_json::from_slice(&client.next().1).unwrap();
        assert!(reply["error"].is_null(), "{reply}");
        reply
    }
}
