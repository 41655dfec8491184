//! Commands out and replies in, over a socket with or without TLS. After any error it must be dropped.

use std::io::{self, ErrorKind, Read, Write};

use redis::{Cmd, Value};
use rustix::event::PollFd;
use rustls::ClientConnection as TlsSession;

use super::busy_poll::BusyPoll;
use super::call::Script;
use super::reply;
use super::socket::{self, Socket};
use crate::time::{Micros, uptime};

const BUFFER_BYTES: usize = 16 * 1024;
/// Calls closer together than this skip the system call that looks for a closed connection.
const BACK_TO_BACK: Micros = 10;

pub struct Connection {
    socket: Socket,
    tls: Option<TlsSession>,
    read_timeout: Micros,
    outbox: Vec<u8>,
    sent: usize,
    inbox: Vec<u8>,
    taken: usize,
    scratch: Box<[u8]>,
    busy_poll: BusyPoll,
    scripts: Vec<String>,
    /// When it was last known to work.
    pub idle_since: Micros,
}

impl Connection {
    pub fn new(socket: Socket, tls: Option<TlsSession>, timeout: Micros, until: Micros) -> io::Result<Self> {
        // The kernel may overrun this by an eighth, so the rest of a long wait is left to `poll`.
        let read_timeout = timeout / 2;
        socket.set_read_timeout(read_timeout)?;
        let mut connection = Self {
            socket,
            tls,
            read_timeout,
            outbox: Vec::new(),
            sent: 0,
            inbox: Vec::new(),
            taken: 0,
            scratch: vec![0; BUFFER_BYTES].into(),
            busy_poll: BusyPoll::default(),
            scripts: Vec::new(),
            idle_since: 0,
        };
        while connection.tls.as_ref().is_some_and(|tls| tls.is_handshaking()) {
            connection.send()?;
            if uptime() >= until || !socket::wait(&mut [connection.interest()], until)? {
                return Err(socket::timed_out());
            }
            connection.receive(0)?;
        }
        connection.end_exchange(uptime());
        Ok(connection)
    }

    /// True the first time. A script's first call then carries its source, in case the server lacks it, which
    /// costs much less than a second round trip.
    pub fn meet(&mut self, script: &Script) -> bool {
        let is_new = !self.scripts.contains(&script.hash);
        self.scripts.extend(is_new.then(|| script.hash.clone()));
        is_new
    }

    pub fn queue(&mut self, command: &Cmd) {
        command.write_packed_command(&mut self.outbox);
    }

    /// Writes what the socket has room for.
    pub fn send(&mut self) -> io::Result<()> {
        let outcome = self.write();
        if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::WouldBlock) && self.tls.is_some() {
            // A server that refuses our certificate says so and closes.
            self.receive(0)
                .or_else(|error| if error.kind() == ErrorKind::InvalidData { Err(error) } else { Ok(()) })?;
        }
        unless_blocked(outcome)
    }

    fn write(&mut self) -> io::Result<()> {
        while self.is_sending() {
            let unsent = &self.outbox[self.sent..];
            match &mut self.tls {
                Some(tls) if tls.wants_write() => _ = tls.write_tls(&mut self.socket)?,
                Some(tls) => self.sent += tls.writer().write(unsent)?,
                None => self.sent += self.socket.write(unsent)?,
            }
        }
        Ok(())
    }

    fn is_sending(&self) -> bool {
        self.sent < self.outbox.len() || self.tls.as_ref().is_some_and(|tls| tls.wants_write())
    }

    /// Reads what has come. It may wait for that, though not for as long as `spare`.
    pub fn receive(&mut self, spare: Micros) -> io::Result<()> {
        self.socket.may_block = spare > self.read_timeout * 3 / 2 && !self.is_sending();
        if self.socket.may_block && self.inbox.is_empty() {
            self.busy_poll.wait(|| self.socket.is_readable());
        }
        self.inbox.drain(..std::mem::take(&mut self.taken));
        unless_blocked(self.read())
    }

    fn read(&mut self) -> io::Result<()> {
        let Some(tls) = &mut self.tls else {
            let length = self.socket.read(&mut self.scratch)?;
            self.inbox.extend_from_slice(&self.scratch[..length]);
            return Ok(());
        };
        if tls.read_tls(&mut self.socket)? == 0 {
            return Err(socket::closed());
        }
        tls.process_new_packets().map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
        tls.reader().read_to_end(&mut self.inbox).map(drop)
    }

    pub fn take_reply(&mut self) -> io::Result<Option<Value>> {
        Ok(reply::first(&self.inbox[self.taken..])?.map(|(reply, length)| {
            self.taken += length;
            reply
        }))
    }

    pub fn interest(&self) -> PollFd<'_> {
        self.socket.interest(self.is_sending())
    }

    /// False if the server answered more than it was asked, so that no reply can be trusted.
    pub fn end_exchange(&mut self, now: Micros) -> bool {
        let in_step = self.taken == self.inbox.len() && self.sent == self.outbox.len();
        for buffer in [&mut self.inbox, &mut self.outbox] {
            buffer.clear();
            buffer.shrink_to(16 * BUFFER_BYTES);
        }
        (self.sent, self.taken, self.socket.has_written, self.idle_since) = (0, 0, false, now);
        in_step
    }

    /// Whether any of this exchange may have reached the server.
    pub fn has_written(&self) -> bool {
        self.socket.has_written
    }

    pub fn is_usable(&self, now: Micros) -> bool {
        now - self.idle_since < BACK_TO_BACK || self.socket.is_quiet()
    }
}

fn unless_blocked(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(()) } else { Err(error) })
}
