//! The sockets that this worker's pool listens on. They are only looked at, never read or accepted from.

use std::cell::Cell;
use std::ops::Range;
use std::os::fd::{BorrowedFd, RawFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{AddressFamily, SocketAddrAny, getsockname};
use smallvec::SmallVec;

use super::Backlog;

/// Where a server's own sockets are looked for.
const DESCRIPTORS: Range<RawFd> = 0..1024;

pub struct Listener {
    sockets: Vec<Socket>,
    /// Where the request's connection was found last.
    connection: Cell<RawFd>,
}

struct Socket {
    fd: BorrowedFd<'static>,
    inode: u64,
    address: SocketAddrAny,
}

impl Listener {
    /// FPM closes other pools' sockets in a worker, so those that are left are its own.
    pub fn find() -> Option<Self> {
        let listening = DESCRIPTORS.map(borrow).filter(|&fd| is_listening(fd));
        let sockets: Vec<Socket> = listening
            .filter_map(|fd| Some(Socket { fd, inode: inode(fd)?, address: getsockname(fd).ok()? }))
            .collect();
        (!sockets.is_empty()).then_some(Self { sockets, connection: Cell::new(0) })
    }

    /// The same in every worker of the pool, and in no other pool. It is not 0.
    pub fn id(&self) -> u64 {
        self.sockets[0].inode | 1 << 63
    }

    /// Names the connection that the current request came on.
    pub fn connection(&self) -> Option<u64> {
        let is_accepted = |&number: &RawFd| {
            let is_ours = |local| self.sockets.iter().any(|socket| socket.has_accepted(&local));
            getsockname(borrow(number)).is_ok_and(is_ours) && !is_listening(borrow(number))
        };
        self.connection.set([self.connection.get()].into_iter().chain(DESCRIPTORS).find(is_accepted)?);
        inode(borrow(self.connection.get()))
    }
}

impl Backlog for Listener {
    fn is_empty(&self) -> bool {
        let mut polled: SmallVec<[PollFd; 2]> =
            self.sockets.iter().map(|socket| PollFd::from_borrowed_fd(socket.fd, PollFlags::IN)).collect();
        _ = poll(&mut polled, Some(&Timespec::default()));
        !polled.iter().any(|socket| socket.revents().contains(PollFlags::IN))
    }

    fn length(&self) -> Option<i64> {
        self.sockets.iter().map(|socket| socket.backlog().map(i64::from)).sum()
    }
}

impl Socket {
    fn has_accepted(&self, local: &SocketAddrAny) -> bool {
        let port =
            |address: &SocketAddrAny| Some(std::net::SocketAddr::try_from(address.clone()).ok()?.port());
        match self.address.address_family() {
            AddressFamily::UNIX => self.address == *local,
            _ => port(&self.address) == port(local),
        }
    }

    #[cfg(target_os = "linux")]
    fn backlog(&self) -> Option<u32> {
        match self.address.address_family() {
            AddressFamily::UNIX => self.unix_backlog(),
            _ => self.tcp_backlog(),
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn backlog(&self) -> Option<u32> {
        None
    }

    /// On a socket that listens, Linux gives the backlog in place of the segments in flight.
    #[cfg(target_os = "linux")]
    fn tcp_backlog(&self) -> Option<u32> {
        use std::os::fd::AsRawFd;
        let mut size = size_of::<libc::tcp_info>() as libc::socklen_t;
        // SAFETY: zeroes are a valid `tcp_info`, and the kernel writes no more than its size.
        unsafe {
            let mut info: libc::tcp_info = std::mem::zeroed();
            let (fd, place) = (self.fd.as_raw_fd(), (&raw mut info).cast());
            (libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, place, &mut size) == 0)
                .then_some(info.tcpi_unacked)
        }
    }

    /// As `ss` asks for it: see sock_diag(7).
    #[cfg(target_os = "linux")]
    fn unix_backlog(&self) -> Option<u32> {
        use rustix::net::{RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send, socket_with};
        const SOCK_DIAG_BY_FAMILY: u16 = 20;
        const UDIAG_SHOW_RQLEN: u32 = 0x10;
        const UNIX_DIAG_RQLEN: u16 = 4;
        let pair = |first: u16, second: u16| bytemuck::cast::<_, u32>([first, second]);

        let header = [40, pair(SOCK_DIAG_BY_FAMILY, libc::NLM_F_REQUEST as u16), 0, 0];
        let family = u32::from_ne_bytes([libc::AF_UNIX as u8, 0, 0, 0]);
        let (any_state, any_cookie) = (u32::MAX, u32::MAX);
        let question = [family, any_state, self.inode as u32, UDIAG_SHOW_RQLEN, any_cookie, any_cookie];
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let kernel =
            socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, Some(netlink::SOCK_DIAG)).ok()?;
        send(&kernel, bytemuck::cast_slice(&[&header[..], &question].concat()), SendFlags::empty()).ok()?;

        // The same header, four words on the socket, and then the one attribute that was asked for.
        let mut answer = [0u32; 32];
        recv(&kernel, bytemuck::cast_slice_mut::<_, u8>(&mut answer), RecvFlags::empty()).ok()?;
        (answer[8] == pair(12, UNIX_DIAG_RQLEN)).then_some(answer[9])
    }
}

fn borrow(number: RawFd) -> BorrowedFd<'static> {
    // SAFETY: it is only asked about, so a number that is not open gives an error and no more.
    unsafe { BorrowedFd::borrow_raw(number) }
}

#[cfg(target_os = "linux")]
fn is_listening(fd: BorrowedFd) -> bool {
    rustix::net::sockopt::socket_acceptconn(fd).unwrap_or(false)
}

/// Elsewhere a socket's inode may not tell it from others, so no pool is found.
#[cfg(not(target_os = "linux"))]
fn is_listening(_: BorrowedFd) -> bool {
    false
}

fn inode(fd: BorrowedFd) -> Option<u64> {
    rustix::fs::fstat(fd).ok().map(|status| status.st_ino)
}
