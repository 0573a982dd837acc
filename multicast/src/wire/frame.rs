//! What all frames share: a header with a type, flags and a length, and the way to read and encode them.

use super::header::{FLAGS_MUST_UNDERSTAND, PREFIX, Prefix};
use super::{
    Challenge, DATAGRAM_HEADER, Data, Echo, FRAME_ALIGN, Farewell, Heartbeat, MAX_CONTROL_FRAME, Malformed,
    Naks, Probe, Put, Reader, Rejected, Sealed, Segment, Status,
};
use crate::ids::{Domain, NodeId};

/// The size of a frame's header: its type, its flags and its length.
pub(super) const FRAME_HEADER: usize = 4;
const LENGTH_OFFSET: usize = 2;

pub(super) const NO_FLAGS: u8 = 0;
/// The sender wants a status or a link acknowledgement in return.
const FLAG_SOLICIT: u8 = 0x01;

/// The flags of a frame that may ask for an answer.
#[inline]
pub(super) fn solicit_flags(solicit: bool) -> u8 {
    if solicit { FLAG_SOLICIT } else { NO_FLAGS }
}

/// The type byte of each frame.
pub(super) mod kind {
    pub const DATA: u8 = 1;
    pub const HEARTBEAT: u8 = 2;
    pub const STATUS: u8 = 3;
    pub const HELLO: u8 = 4;
    pub const BYE: u8 = 5;
    pub const LINK: u8 = 6;
    pub const FAREWELL: u8 = 7;
    pub const CHALLENGE: u8 = 8;
    pub const ANSWER: u8 = 9;
    pub const PROBE: u8 = 10;
    pub const ECHO: u8 = 11;
    /// An unknown frame of this type or a higher one may change the meaning of those that follow it, so they
    /// are dropped with it. Other unknown frames are skipped.
    pub const FIRST_MUST_UNDERSTAND: u8 = 0x80;
}

/// One thing that a datagram says. Every node that a frame names as its sender is the one in the datagram's
/// header.
#[derive(Debug, Clone, PartialEq)]
pub enum Frame<'a> {
    /// The header of a packet, and the offset in the datagram at which its records start.
    Data(Data, usize),
    /// How far a stream has got.
    Heartbeat(Heartbeat),
    /// What a receiver has of a stream, and the packets that it asks for.
    Status(Status, Naks<'a>),
    /// A node is alive.
    Hello(NodeId),
    /// A node has shut down.
    Bye(NodeId),
    /// What a stream of a node that shuts down has sent.
    Farewell(NodeId, Farewell<'a>),
    /// A part of the messages from one node to another.
    Link(Segment<'a>),
    /// The header of an encrypted datagram, and the offset at which its authentication tag ends. It stands
    /// for all the frames inside.
    Sealed(Sealed, usize),
    /// A challenge or its answer.
    Challenge(Challenge),
    /// A test of the path.
    Probe(Probe),
    /// The answer to a probe.
    Echo(Echo),
}

/// Reads the frames of one datagram. An error is the last item, since nothing after it can be trusted.
#[derive(Debug, Clone)]
pub struct Frames<'a> {
    /// The datagram, without the padding of its burst.
    datagram: &'a [u8],
    node: NodeId,
    /// Where the next frame starts.
    offset: usize,
    /// The only item of a datagram that is sealed, or whose header is refused.
    sole: Option<Result<(Sealed, usize), Rejected>>,
}

impl<'a> Frames<'a> {
    /// Starts to read a datagram that should be of `domain`.
    #[inline]
    pub fn new(datagram: &'a [u8], domain: Domain) -> Self {
        Self::read_header(datagram, domain).unwrap_or_else(|rejected| Self::with_only(Err(rejected)))
    }

    #[inline]
    fn read_header(datagram: &'a [u8], domain: Domain) -> Result<Self, Rejected> {
        let Prefix { is_sealed, len } = Prefix::read(datagram, domain)?;
        let mut rest = Reader::new(datagram.get(PREFIX..len).ok_or(Malformed)?);
        if is_sealed {
            return Ok(Self::with_only(Ok((Sealed::read(&mut rest)?, len))));
        }
        Ok(Self {
            datagram: &datagram[..len],
            node: NodeId(rest.u64()?),
            offset: DATAGRAM_HEADER,
            sole: None,
        })
    }

    fn with_only(item: Result<(Sealed, usize), Rejected>) -> Self {
        Self { datagram: &[], node: NodeId(0), offset: 0, sole: Some(item) }
    }

    /// Reads the frame at `self.offset`, and moves past it. Returns `None` for an unknown one that may be
    /// skipped.
    #[inline]
    fn read_frame(&mut self) -> Result<Option<Frame<'a>>, Rejected> {
        let mut header = Reader::new(&self.datagram[self.offset..]);
        let [kind, flags] = header.array()?;
        let end = self.offset + usize::from(header.u16()?);
        let mut body = Reader::new(self.datagram.get(self.offset + FRAME_HEADER..end).ok_or(Malformed)?);
        self.offset = end.next_multiple_of(FRAME_ALIGN);
        if flags & FLAGS_MUST_UNDERSTAND != 0 {
            return Err(Rejected::Unknown);
        }

        let solicit = flags & FLAG_SOLICIT != 0;
        Ok(Some(match kind {
            kind::DATA => {
                let data = Data::read(&mut body, solicit)?;
                Frame::Data(data, end - body.rest().len())
            }
            kind::HEARTBEAT => Frame::Heartbeat(Heartbeat::read(&mut body, solicit)?),
            kind::STATUS => Frame::Status(Status::read(&mut body, self.node)?, Naks::read(&mut body)?),
            kind::HELLO => Frame::Hello(self.node),
            kind::BYE => Frame::Bye(self.node),
            kind::FAREWELL => Frame::Farewell(self.node, Farewell::read(&mut body)?),
            kind::LINK => Frame::Link(Segment::read(&mut body, self.node, solicit)?),
            kind::CHALLENGE | kind::ANSWER => {
                Frame::Challenge(Challenge { nonce: body.array()?, is_answer: kind == kind::ANSWER })
            }
            kind::PROBE => Frame::Probe(Probe::read(&mut body)?),
            kind::ECHO => Frame::Echo(Echo::read(&mut body)?),
            kind::FIRST_MUST_UNDERSTAND.. => return Err(Rejected::Unknown),
            _ => return Ok(None),
        }))
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Result<Frame<'a>, Rejected>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        while self.offset < self.datagram.len() {
            match self.read_frame() {
                Ok(Some(frame)) => return Some(Ok(frame)),
                Ok(None) => {}
                Err(rejected) => {
                    self.offset = self.datagram.len();
                    return Some(Err(rejected));
                }
            }
        }
        Some(self.sole.take()?.map(|(sealed, end)| Frame::Sealed(sealed, end)))
    }
}

/// An encoded frame of at most `N` bytes, on the stack.
#[derive(Debug)]
pub struct Encoded<const N: usize = MAX_CONTROL_FRAME> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Encoded<N> {
    /// Encodes a whole frame, whose fields `write_body` appends.
    ///
    /// The frame's length counts `attached` more bytes, which the caller sends after the encoded ones.
    #[inline]
    pub(super) fn new(kind: u8, flags: u8, attached: usize, write_body: impl FnOnce(&mut Self)) -> Self {
        let mut frame = Self { bytes: [0; N], len: FRAME_HEADER };
        write_body(&mut frame);
        let len = (frame.len + attached) as u16;
        frame.bytes[..LENGTH_OFFSET].copy_from_slice(&[kind, flags]);
        frame.bytes[LENGTH_OFFSET..FRAME_HEADER].copy_from_slice(&len.to_le_bytes());
        frame
    }

    /// The bytes of a frame that has exactly `N` of them.
    #[inline]
    pub(super) fn into_array(self) -> [u8; N] {
        debug_assert_eq!(self.len, N);
        self.bytes
    }
}

impl Encoded {
    /// The frame that says that its sender is alive.
    pub fn hello() -> Self {
        Self::new(kind::HELLO, NO_FLAGS, 0, |_| ())
    }

    /// The frame that says that its sender has shut down.
    pub fn bye() -> Self {
        Self::new(kind::BYE, NO_FLAGS, 0, |_| ())
    }
}

impl<const N: usize> Put for Encoded<N> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
        self
    }
}

impl<const N: usize> std::ops::Deref for Encoded<N> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
