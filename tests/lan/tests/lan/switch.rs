//! Lets a test act as a stranger at the LAN's switch, who records the datagrams that pass and sends any of
//! its own.

use std::io::Read;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::process::Command;
use std::sync::mpsc;
use std::time::Instant;

use fanfare_test_process::HANG_TIMEOUT;
use socket2::{Domain, Socket, Type};

use crate::network::Lan;

/// `ETH_P_ALL`, in network order.
const EVERY_PROTOCOL: i32 = 3_u16.to_be() as i32;
/// A capture keeps no more datagrams than this.
const MOST_CAPTURED: usize = 20_000;

#[derive(Clone)]
pub struct Captured {
    pub to: SocketAddrV4,
    pub payload: Vec<u8>,
}

impl Lan {
    /// Runs a shell line beside the hosts, and returns what it prints.
    #[track_caller]
    pub fn shell(&self, line: &str) -> String {
        let output = Command::new("sh").args(["-ec", line]).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The UDP datagrams that cross the switch from now on.
    pub fn capture(&self) -> mpsc::Receiver<Captured> {
        let mut socket = Socket::new(Domain::PACKET, Type::DGRAM, Some(EVERY_PROTOCOL.into())).unwrap();
        let (captured, capture) = mpsc::sync_channel(MOST_CAPTURED);
        socket.set_recv_buffer_size(4 << 20).unwrap();
        std::thread::spawn(move || {
            let mut packet = [0; 65_536];
            while let Ok(len) = socket.read(&mut packet) {
                if let [
                    0x45,
                    _,
                    _,
                    _,
                    _,
                    _,
                    _,
                    _,
                    _,
                    17,
                    _,
                    _,
                    _,
                    _,
                    _,
                    _,
                    a,
                    b,
                    c,
                    d,
                    _,
                    _,
                    high,
                    low,
                    _,
                    _,
                    _,
                    _,
                    ref payload @ ..,
                ] = packet[..len]
                {
                    let to = SocketAddrV4::new(Ipv4Addr::new(a, b, c, d), u16::from_be_bytes([high, low]));
                    if captured.send(Captured { to, payload: payload.to_vec() }).is_err() {
                        break;
                    }
                }
            }
        });
        capture
    }

    /// A socket that reaches every host.
    pub fn stranger(&self) -> UdpSocket {
        self.shell("ip addr add 10.77.0.250/24 dev switch");
        UdpSocket::bind("10.77.0.250:0").unwrap()
    }

    /// The `/proc` folder of the one process on `host`.
    pub fn process_on(&self, host: usize) -> String {
        format!("/proc/{}", self.shell(&format!("ip netns pids h{host}")).trim())
    }
}

/// Waits until the sockets of `process` have been read.
pub fn wait_until_read(process: &str) {
    let deadline = Instant::now() + HANG_TIMEOUT;
    let is_unread =
        |line: &str| line.split_whitespace().nth(4).is_some_and(|queues| !queues.contains(":0000"));
    while std::fs::read_to_string(format!("{process}/net/udp")).unwrap().lines().skip(1).any(is_unread) {
        assert!(Instant::now() < deadline, "the node has stopped reading");
        std::thread::yield_now();
    }
}

pub fn resident_kilobytes(process: &str) -> u64 {
    let status = std::fs::read_to_string(format!("{process}/status")).unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))
        .unwrap()
        .trim_end_matches("kB")
        .trim()
        .parse()
        .unwrap()
}
