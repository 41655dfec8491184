//! Name look-up with a deadline, which the system's resolver lacks.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, OnceLock};
use std::thread;

use super::deadline::share;
use super::socket;
use crate::process;
use crate::time::{Micros, uptime};

type Lookup = Arc<OnceLock<io::Result<Vec<SocketAddr>>>>;

/// The addresses of one host, kept while they are trusted.
#[derive(Default)]
pub struct Resolver {
    known: Vec<SocketAddr>,
    pub trusted: bool,
    /// One that outlasts a call serves a later call, so a slow resolver has one thread at most.
    running: Option<Lookup>,
}

impl Resolver {
    pub fn addresses(&mut self, host: &str, port: u16, until: Micros) -> io::Result<&[SocketAddr]> {
        if let Ok(ip) = host.parse::<IpAddr>() {
            self.known = vec![SocketAddr::new(ip, port)];
            return Ok(&self.known);
        }
        let host = host.to_owned();
        self.resolve(move || Ok((host, port).to_socket_addrs()?.collect()), until)
    }

    fn resolve(
        &mut self,
        look_up: impl FnOnce() -> io::Result<Vec<SocketAddr>> + Send + 'static,
        until: Micros,
    ) -> io::Result<&[SocketAddr]> {
        if self.trusted {
            return Ok(&self.known);
        }
        let lookup = self.running.take().map_or_else(|| spawn(look_up), Ok)?;
        // Old addresses serve better than none, so leave time to try them.
        let until = if self.known.is_empty() { until } else { share(until, 3) };
        while lookup.get().is_none() && uptime() < until {
            thread::park_timeout(socket::duration(until - uptime()));
        }
        let failure = match lookup.get() {
            Some(Ok(found)) => {
                (self.known, self.trusted) = (found.clone(), true);
                return Ok(&self.known);
            }
            Some(Err(error)) => error.to_string(),
            None => {
                self.running = Some(lookup);
                "its name was not resolved in time".into()
            }
        };
        if self.known.is_empty() { Err(io::Error::other(failure)) } else { Ok(&self.known) }
    }
}

fn spawn(look_up: impl FnOnce() -> io::Result<Vec<SocketAddr>> + Send + 'static) -> io::Result<Lookup> {
    let lookup = Lookup::default();
    let (result, caller) = (lookup.clone(), thread::current());
    process::without_signals(|| {
        thread::Builder::new().spawn(move || {
            result.get_or_init(look_up);
            caller.unpark();
        })
    })?;
    Ok(lookup)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::time::{MILLISECOND, MINUTE};

    #[test]
    fn a_slow_look_up_keeps_the_deadline_and_serves_a_later_call() {
        let address: SocketAddr = "127.0.0.1:1".parse().unwrap();
        let (answer, answered) = mpsc::channel();
        let mut resolver = Resolver::default();
        assert!(resolver.resolve(move || answered.recv().unwrap(), uptime() + MILLISECOND).is_err());

        answer.send(Ok(vec![address])).unwrap();
        for _ in 0..2 {
            assert_eq!(resolver.resolve(|| Ok(vec![]), uptime() + MINUTE).unwrap(), [address]);
        }

        resolver.trusted = false;
        let (answer, answered) = mpsc::channel();
        assert_eq!(
            resolver.resolve(move || answered.recv().unwrap(), uptime() + MILLISECOND).unwrap(),
            [address]
        );
        answer.send(Err(io::Error::other("no such host"))).unwrap();
        assert_eq!(resolver.resolve(|| Ok(vec![]), uptime() + MINUTE).unwrap(), [address]);
    }
}
