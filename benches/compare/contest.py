"""Who is compared, with which settings, and on what work."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILT = ROOT / "target/compare"


@dataclass(frozen=True)
class Work:
    """One row of a table."""

    kind: str  # throughput, round-trip or latency
    network: str  # the flags of scripts/lan
    size: int = 32
    sinks: int = 1
    rate: int = 0
    waiting: str = "blocking"  # or spinning, or sleeping
    subjects: int = 0  # how many subjects Fanfare picks among for each event, if it uses several
    separate: bool = False  # whether each of those has a supplier of its own

    @property
    def on_one_subject(self) -> "Work":
        """The same work on one subject, which is how the other systems do it."""
        return replace(self, subjects=0, separate=False)

    @property
    def label(self) -> str:
        size = f"{self.size // 1024} KiB" if self.size >= 1024 else f"{self.size} B"
        what = {
            "throughput": f"{size} to {self.sinks}",
            "round-trip": self.waiting,
            "latency": f"{self.rate:,}/s",
        }[self.kind]
        if self.subjects:
            what += f", {self.subjects:,} {'suppliers' if self.separate else 'subjects'}"
        return f"lan {self.network}".strip() + f", {what}"


WORK = [
    *(Work("throughput", "", size, sinks) for size in (32, 1024) for sinks in (1, 4)),
    Work("throughput", "--wire"),
    Work("throughput", "--wire", sinks=4),
    Work("throughput", "--wire", size=1024),
    Work("throughput", "--loss 1"),
    Work("round-trip", "", waiting="spinning"),
    Work("round-trip", ""),
    Work("round-trip", "", waiting="sleeping"),
    Work("latency", "--wire", rate=10_000),
    Work("latency", "--wire", rate=1_000_000),
    Work("latency", "--loss 1", rate=100_000),
    *(Work("throughput", "--wire", subjects=count) for count in (10, 1000, 8000)),
    *(Work("throughput", "--wire", subjects=count, separate=True) for count in (10, 100, 1000, 8000)),
    Work("latency", "--wire", rate=100_000),
    Work("latency", "--wire", rate=100_000, subjects=1000, separate=True),
]


@dataclass(frozen=True)
class Entrant:
    """One program with one set of settings. A system with several is credited with its best."""

    system: str
    variant: str
    command: list[str]
    settings: dict[str, str] = field(default_factory=dict)
    pinned: bool = False

    def enters(self, work: Work) -> bool:
        if work.subjects:
            return self.system == "Fanfare"
        if work.kind != "round-trip":
            return True
        # Aeron has no blocking receive. The others' receiving threads cannot spin.
        return self.system in ("Fanfare", "Sockets") or (work.waiting == "spinning") == (self.system == "Aeron")

    def environment(self, work: Work, host: int) -> dict[str, str]:
        crowded = {"PEER_CROWDED": "1"} if work.sinks + 1 > len(os.sched_getaffinity(0)) else {}
        lossy = AERON_UNDER_LOSS if "--loss" in work.network else {}
        timers = CYCLONE_UNDER_LOSS if "--loss" in work.network else ""
        return {
            "FANFARE_INTERFACE": "eth0",
            "PEER_ADDRESS": f"10.77.0.{host}",
            "AERON_DIR": f"/run/aeron-{host}",
            "CYCLONEDDS_URI": CYCLONE.format(timers=timers),
            **({"FANFARE_CONFIG": str(Path(__file__).with_name("sleeping.toml"))} if work.waiting == "sleeping" else {}),
            **crowded,
            **lossy,
            **self.settings,
        }


AERON = {
    "AERON_MTU_LENGTH": "1472",
    "AERON_SOCKET_SO_RCVBUF": "4m",
    "AERON_SOCKET_SO_SNDBUF": "4m",
    "AERON_RCV_INITIAL_WINDOW_LENGTH": "2m",
    "AERON_TERM_BUFFER_SPARSE_FILE": "false",
    "AERON_SENDER_IO_VECTOR_CAPACITY": "16",
    "AERON_RECEIVER_IO_VECTOR_CAPACITY": "16",
    "AERON_NETWORK_PUBLICATION_MAX_MESSAGES_PER_SEND": "16",
}
AERON_UNDER_LOSS = {"AERON_NAK_MULTICAST_MAX_BACKOFF": "100us", "AERON_RETRANSMIT_UNICAST_LINGER": "100us"}
CYCLONE = (
    '<General><Interfaces><NetworkInterface name="eth0"/></Interfaces></General>'
    '<Internal><SocketReceiveBufferSize min="4MiB"/>{timers}</Internal>'
)
CYCLONE_UNDER_LOSS = (
    '<NackDelay>1ms</NackDelay><HeartbeatInterval min="1ms" minsched="1ms">5ms</HeartbeatInterval>'
    "<RetransmitMerging>never</RetransmitMerging>"
)

ENTRANTS = [
    Entrant("Fanfare", "default", [os.environ.get("FANFARE_BINARY", str(ROOT / "target/release/fanfare")), "perf"]),
    Entrant("Aeron", "invoker", [str(BUILT / "aeron-peer")], {**AERON, "AERON_THREADING_MODE": "INVOKER"}, pinned=True),
    Entrant("Aeron", "shared", [str(BUILT / "aeron-peer")], {**AERON, "AERON_THREADING_MODE": "SHARED"}),
    Entrant("Cyclone DDS", "batching", [str(BUILT / "cyclone-peer")]),
    Entrant("ZeroMQ", "tcp", [str(BUILT / "zeromq-peer")]),
    Entrant("Sockets", "offload", [str(BUILT / "sockets-peer")]),
]
