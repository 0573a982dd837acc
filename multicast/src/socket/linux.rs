//! The socket calls of Linux for which socket2 and rustix have nothing.
#![allow(unsafe_code)]

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd};

use libc::c_int;
use socket2::SockAddr;

/// Turns a socket option on or off.
pub(super) fn set_flag(socket: BorrowedFd<'_>, level: c_int, name: c_int, is_on: bool) -> io::Result<()> {
    let value = c_int::from(is_on);
    let size = size_of_val(&value) as libc::socklen_t;
    // SAFETY: the socket is open, and the option is an integer of the given size that outlives the call.
    let result =
        unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), size) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// How many datagrams the kernel has dropped at `socket`, modulo 2^32. It is 0 if the kernel does not tell.
pub(super) fn drops(socket: BorrowedFd<'_>) -> u32 {
    let mut figures = [0_u32; libc::SK_MEMINFO_DROPS as usize + 1];
    let mut size = size_of_val(&figures) as libc::socklen_t;
    // SAFETY: the socket is open, and the kernel writes at most `size` bytes, which `figures` has.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_MEMINFO,
            figures.as_mut_ptr().cast(),
            &mut size,
        )
    };
    figures[libc::SK_MEMINFO_DROPS as usize]
}

/// An error that a datagram has met after it was sent.
pub(super) struct SendFailure {
    pub to: Option<SocketAddr>,
    pub code: i32,
}

/// Takes the oldest entry out of the error queue of `socket`.
pub(super) fn take_send_failure(socket: BorrowedFd<'_>) -> Option<SendFailure> {
    let mut control = [0_u64; 64];
    let mut code = 0;
    // SAFETY: `try_init` lends storage of `*len` bytes for the address, and the kernel sets the length that it
    // has filled. The header points only to that and to `control`, which is aligned for a `cmsghdr`. The `CMSG`
    // functions stay within what the kernel has written there, and both kinds of message that are read begin
    // with a `sock_extended_err`.
    let received = unsafe {
        SockAddr::try_init(|storage, len| {
            let mut header: libc::msghdr = std::mem::zeroed();
            header.msg_name = storage.cast();
            header.msg_namelen = *len;
            header.msg_control = control.as_mut_ptr().cast();
            header.msg_controllen = size_of_val(&control) as _;
            if libc::recvmsg(socket.as_raw_fd(), &mut header, libc::MSG_ERRQUEUE | libc::MSG_DONTWAIT) < 0 {
                return Err(io::Error::last_os_error());
            }
            *len = header.msg_namelen;
            let mut message = libc::CMSG_FIRSTHDR(&header);
            while !message.is_null() {
                let kind = ((*message).cmsg_level, (*message).cmsg_type);
                if kind == (libc::SOL_IP, libc::IP_RECVERR) || kind == (libc::SOL_IPV6, libc::IPV6_RECVERR) {
                    code =
                        libc::CMSG_DATA(message).cast::<libc::sock_extended_err>().read_unaligned().ee_errno;
                }
                message = libc::CMSG_NXTHDR(&header, message);
            }
            Ok(())
        })
    };
    let ((), address) = received.ok()?;
    Some(SendFailure { to: address.as_socket(), code: code as i32 })
}
