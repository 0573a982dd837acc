//! A node's settings, and how the builder, the environment and a file combine into them.

mod file;
mod keys;
mod rules;
mod seeds;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use fanfare_multicast::socket::{self, Interface};
use fanfare_multicast::{Domain, Subnet, seal, stable_hash};
use serde::Deserialize;

pub(crate) use self::file::read as read_file;
pub use self::keys::read_keys;
pub(crate) use self::keys::{Keyring, Source};
use self::rules::Rules;
pub(crate) use self::rules::{Admission, Rule};
pub(crate) use self::seeds::{Seeds, as_seen_from, bell_ports};
use crate::base::subject::check_name;
use crate::{Error, EventOptions, limits};

/// Every IPv4 host takes datagrams of the first size. Nothing is gained beyond jumbo frames.
const MTU_RANGE: std::ops::RangeInclusive<usize> = 576..=9000;
/// Less would not hold a few bursts.
const MIN_BUFFER: usize = 64 * 1024;
/// The largest datagram takes under a second at this rate.
const MIN_RATE: usize = 10_000;

/// Whether a supplier waits for its consumers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Flow {
    /// Keep to the pace of the slowest consumer that is not passive and has not stalled.
    #[default]
    Slowest,
    /// Wait for nobody. A consumer that falls behind is told what it lost.
    Unpaced,
}

/// Settings that were given, each of which may be missing.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Choices {
    pub interface: Option<String>,
    pub domain: Option<String>,
    pub peers: Option<Vec<String>>,
    pub port: Option<u16>,
    pub first_group: Option<Ipv4Addr>,
    pub group_count: Option<u16>,
    pub discovery_group: Option<Ipv4Addr>,
    pub multicast_ttl: Option<u8>,
    pub dscp: Option<u8>,
    pub mtu: Option<usize>,
    pub offload: Option<bool>,
    #[serde(deserialize_with = "file::size")]
    pub socket_buffer: Option<usize>,
    #[serde(deserialize_with = "file::size")]
    pub repair_buffer: Option<usize>,
    #[serde(deserialize_with = "file::duration")]
    pub stall_timeout: Option<Duration>,
    #[serde(deserialize_with = "file::duration")]
    pub close_timeout: Option<Duration>,
    #[serde(deserialize_with = "file::duration")]
    pub busy_wait: Option<Duration>,
    pub flow: Option<Flow>,
    #[serde(deserialize_with = "file::size")]
    pub rate: Option<usize>,
    pub filter_at_source: Option<bool>,
    #[serde(rename = "key_file")]
    pub keys: Option<Source>,
    pub accept: Option<Vec<String>>,
    #[serde(rename = "subject")]
    pub rules: Vec<Rule>,
}

/// What a supplier may set for itself, and otherwise takes from its node.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pacing {
    pub flow: Flow,
    /// In bytes a second.
    pub rate: Option<usize>,
    pub repair_buffer: usize,
    pub stall_timeout: Duration,
    pub close_timeout: Duration,
}

impl Pacing {
    pub fn check(&self) -> Result<(), Error> {
        check_buffer("repair_buffer", self.repair_buffer)?;
        if let Some(rate @ ..MIN_RATE) = self.rate {
            return Err(Error::invalid(format!(
                "rate is {rate} bytes a second, and must be at least {MIN_RATE}"
            )));
        }
        require(!self.stall_timeout.is_zero(), || {
            "stall_timeout is zero; `Flow::Unpaced` waits for nobody".into()
        })
    }
}

/// Settings that are complete and checked.
#[derive(Debug, Clone)]
pub(crate) struct Settings {
    /// `None` if the user has named none.
    pub interface: Option<String>,
    pub domain: Domain,
    pub seeds: Seeds,
    pub port: u16,
    first_group: Ipv4Addr,
    group_count: u16,
    pub discovery_group: Ipv4Addr,
    rules: Rules,
    pub keyring: Keyring,
    accept: Option<Vec<Subnet>>,
    pub ttl: u8,
    pub dscp: u8,
    mtu: usize,
    pub offload: bool,
    pub socket_buffer: usize,
    pub busy_wait: Duration,
    pub pacing: Pacing,
    pub filter_at_source: bool,
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Invalid(otherwise())) }
}

fn check_group(name: &str, group: Ipv4Addr) -> Result<Ipv4Addr, Error> {
    require(group.is_multicast(), || {
        format!("{name} is {group}, which is not multicast; use one in 239.0.0.0/8")
    })?;
    Ok(group)
}

fn check_buffer(name: &str, bytes: usize) -> Result<(), Error> {
    let range = MIN_BUFFER..=1 << 30;
    require(range.contains(&bytes), || format!("{name} is {bytes} bytes, and must be from 64KiB to 1GiB"))
}

impl Choices {
    pub fn read(path: &Path) -> Result<Self, Error> {
        file::read(path).map(|choices: Self| choices.anchored(path))
    }

    /// These choices, with their paths relative to the config file that they are from.
    pub fn anchored(mut self, path: &Path) -> Self {
        let sources = self.rules.iter_mut().map(|rule| &mut rule.keys).chain([&mut self.keys]);
        sources.flatten().for_each(|source| source.anchor(path));
        self
    }

    /// These choices, with `fallback` for what they leave open.
    pub fn or(mut self, fallback: Self) -> Self {
        self.rules.extend(fallback.rules);
        macro_rules! either {
            ($($field:ident)*) => { Self { $($field: self.$field.or(fallback.$field),)* rules: self.rules } };
        }
        either!(interface domain peers port first_group group_count discovery_group multicast_ttl dscp mtu offload
            socket_buffer repair_buffer stall_timeout close_timeout busy_wait flow rate filter_at_source
            keys accept)
    }

    /// Fills in the defaults.
    pub fn settle(self) -> Result<Settings, Error> {
        let name = self.domain.as_deref().unwrap_or("default");
        check_name("domain", name)?;
        let domain = Domain::named(name);
        let discovery_group =
            self.discovery_group.unwrap_or(Ipv4Addr::new(239, 77, 255, 1 + (domain.0 % 254) as u8));
        let subnet = |text: &String| {
            text.parse().map_err(|()| {
                Error::invalid(format!(
                    "accept has {text:?}, which is not an address or a subnet such as 10.1.0.0/16"
                ))
            })
        };
        let port = self.port.unwrap_or(27_700);
        require(port != 0, || "port is 0, and every node of a domain must use the same fixed port".into())?;
        let settings = Settings {
            keyring: Keyring::new(self.keys.as_ref(), Rule::keys(&self.rules)?)?,
            accept: self.accept.map(|list| list.iter().map(subnet).collect()).transpose()?,
            interface: self.interface,
            domain,
            seeds: Seeds::resolve(&self.peers.unwrap_or_default(), port)?,
            port,
            first_group: check_group(
                "first_group",
                self.first_group.unwrap_or(Ipv4Addr::new(239, 77, 0, 1)),
            )?,
            group_count: self.group_count.unwrap_or(64),
            discovery_group: check_group("discovery_group", discovery_group)?,
            rules: Rules::new(&self.rules)?,
            ttl: self.multicast_ttl.unwrap_or(1),
            dscp: self.dscp.unwrap_or(0),
            mtu: self.mtu.unwrap_or(*MTU_RANGE.end()),
            offload: self.offload.unwrap_or(true),
            socket_buffer: self.socket_buffer.unwrap_or(4 << 20),
            busy_wait: self.busy_wait.unwrap_or(Duration::from_micros(50)),
            filter_at_source: self.filter_at_source.unwrap_or(true),
            pacing: Pacing {
                flow: self.flow.unwrap_or_default(),
                rate: self.rate,
                repair_buffer: self.repair_buffer.unwrap_or(limits::REPAIR_BYTES),
                stall_timeout: self.stall_timeout.unwrap_or(Duration::from_secs(2)),
                close_timeout: self.close_timeout.unwrap_or(Duration::from_secs(5)),
            },
        };
        let Settings { group_count, dscp, mtu, .. } = settings;
        require(group_count != 0, || "group_count is 0, and must be at least 1".into())?;
        check_group("the last group of the pool", settings.pooled_group(u32::from(group_count) - 1))?;
        require(dscp < 64, || format!("dscp is {dscp}, and must be from 0 to 63"))?;
        require(MTU_RANGE.contains(&mtu), || format!("mtu is {mtu}, and must be from 576 to 9000"))?;
        check_buffer("socket_buffer", settings.socket_buffer)?;
        require(settings.busy_wait <= Duration::from_secs(1), || {
            format!(
                "busy_wait is {:?}, and must be at most 1s; a manual node can spin for good",
                settings.busy_wait
            )
        })?;
        settings.pacing.check()?;
        Ok(settings)
    }
}

impl Settings {
    fn pooled_group(&self, index: u32) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.first_group.to_bits() + index)
    }

    /// Where the events of `subject` are sent.
    pub fn group_of(&self, subject: &str) -> Ipv4Addr {
        let ruled = self.rules.group_of(subject);
        let hash = stable_hash(subject.as_bytes()) ^ self.domain.0;
        ruled.unwrap_or_else(|| self.pooled_group((hash % u64::from(self.group_count)) as u32))
    }

    /// The options that the events of `subject` have by its patterns.
    pub fn options_of(&self, subject: &str) -> EventOptions {
        self.rules.options_of(subject)
    }

    pub fn admission_of(&self, subject: &str) -> Admission {
        self.rules.admission_of(subject)
    }

    /// Whether datagrams from `address` are read.
    #[inline]
    pub fn accepts(&self, address: IpAddr) -> bool {
        self.accept.as_ref().is_none_or(|subnets| subnets.iter().any(|subnet| subnet.contains(address)))
    }

    /// What sealing adds to each frame.
    pub fn overhead(&self) -> usize {
        if self.keyring.is_keyed() { seal::OVERHEAD } else { 0 }
    }

    /// Whether the network is taken to carry multicast.
    #[inline]
    pub fn uses_multicast(&self) -> bool {
        self.seeds.is_empty()
    }

    /// Where the node at `own` sends what is meant for `group`, unless it uses no multicast.
    pub fn address_of(&self, group: Ipv4Addr, own: SocketAddr) -> Option<SocketAddr> {
        self.uses_multicast().then(|| socket::group_address(own, group, self.port))
    }

    /// The name, address or subnet of the interface.
    pub fn wanted_interface(&self) -> &str {
        self.interface.as_deref().unwrap_or(if self.seeds.are_ipv6() { "::1" } else { "127.0.0.1" })
    }

    /// Finds the interface, and says how to set up sockets on it.
    pub fn socket_options(&self) -> Result<socket::Options, Error> {
        let interface =
            Interface::find(self.wanted_interface(), self.seeds.are_ipv6()).map_err(Error::invalid)?;
        self.seeds.check_reach(&interface)?;
        require(!self.uses_multicast() || interface.address() != Ipv6Addr::LOCALHOST, || {
            "loopback carries no IPv6 multicast; use 127.0.0.1, or give ::1 as a peer".into()
        })?;
        let Self { port, ttl, dscp, socket_buffer: buffer, offload, .. } = *self;
        Ok(socket::Options { interface, port, ttl, dscp, buffer, offload })
    }

    /// What the IP and UDP headers and sealing add to each frame from `own`.
    pub fn envelope(&self, own: IpAddr) -> usize {
        self.overhead() + if own.is_ipv4() { 28 } else { 48 }
    }

    /// The largest frame from `own`, on an interface with this MTU. Records stay aligned within a burst.
    pub fn datagram(&self, own: IpAddr, interface_mtu: usize) -> usize {
        (interface_mtu.clamp(*MTU_RANGE.start(), self.mtu) - self.envelope(own)) & !7
    }
}
