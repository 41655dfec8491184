//! A socket whose every wait has an end, and which a signal does not disturb.

use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::addr::SocketAddrArg;
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType, sockopt,
};

use super::deadline::share;
use crate::time::{Micros, SECOND, uptime};

/// Well within the time after which load balancers and NAT forget an idle connection without a word.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// Writes never wait. Reads wait only while `may_block` is set.
pub struct Socket {
    fd: OwnedFd,
    /// Lets a read wait for up to the read timeout, which saves a `poll` on every call.
    pub may_block: bool,
    /// Some bytes have been handed to the kernel since this was last cleared.
    pub has_written: bool,
}

impl Socket {
    pub fn tcp(addresses: &[SocketAddr], until: Micros) -> io::Result<Self> {
        let mut failure = io::Error::other("its name has no address");
        for (index, address) in addresses.iter().enumerate() {
            let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
            match Self::connect(family, address, share(until, addresses.len() - index)) {
                Ok(socket) => {
                    sockopt::set_tcp_nodelay(&socket.fd, true)?;
                    sockopt::set_socket_keepalive(&socket.fd, true)?;
                    sockopt::set_tcp_keepidle(&socket.fd, KEEPALIVE)?;
                    return Ok(socket);
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    pub fn unix(path: &Path, until: Micros) -> io::Result<Self> {
        Self::connect(AddressFamily::UNIX, &SocketAddrUnix::new(path)?, until)
    }

    fn connect(family: AddressFamily, address: &impl SocketAddrArg, until: Micros) -> io::Result<Self> {
        let fd =
            net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
        match net::connect(&fd, address) {
            Err(Errno::INPROGRESS) => {
                if !wait(&mut [PollFd::new(&fd, PollFlags::OUT)], until)? {
                    return Err(timed_out());
                }
                sockopt::socket_error(&fd)??;
            }
            other => other?,
        }
        rustix::io::ioctl_fionbio(&fd, false)?;
        Ok(Self { fd, may_block: false, has_written: false })
    }

    pub fn set_read_timeout(&self, timeout: Micros) -> io::Result<()> {
        Ok(sockopt::set_socket_timeout(&self.fd, sockopt::Timeout::Recv, Some(duration(timeout)))?)
    }

    /// False if the peer has closed, or has sent what nobody asked for.
    pub fn is_quiet(&self) -> bool {
        net::recv(&self.fd, &mut [0; 1], RecvFlags::PEEK | RecvFlags::DONTWAIT) == Err(Errno::AGAIN)
    }

    pub fn is_readable(&self) -> bool {
        poll(&mut [self.interest(false)], Some(&Timespec::default())) != Ok(0)
    }

    pub fn interest(&self, writing: bool) -> PollFd<'_> {
        PollFd::new(&self.fd, if writing { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN })
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let flags = if self.may_block { RecvFlags::empty() } else { RecvFlags::DONTWAIT };
        match net::recv(&self.fd, buffer, flags) {
            Ok((0, _)) => Err(closed()),
            Ok((length, _)) => Ok(length),
            Err(Errno::INTR) => Err(ErrorKind::WouldBlock.into()),
            Err(error) => Err(error.into()),
        }
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = net::send(&self.fd, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)?;
        self.has_written = true;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether one of the sockets became ready in time.
pub fn wait(sockets: &mut [PollFd], until: Micros) -> io::Result<bool> {
    loop {
        let left = (until - uptime()).max(0);
        match poll(sockets, Some(&Timespec { tv_sec: left / SECOND, tv_nsec: left % SECOND * 1_000 })) {
            Err(Errno::INTR) => {}
            ready => return Ok(ready? > 0),
        }
    }
}

pub fn timed_out() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "no answer in time")
}

pub fn closed() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection")
}

pub fn duration(span: Micros) -> Duration {
    Duration::from_micros(span.max(0) as u64)
}
