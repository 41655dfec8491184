//! One run's dealings with the breakers: it asks each once, and tells each once how things went.

use smallvec::SmallVec;

use super::Host;
use super::routes::Routes;
use crate::dsn::Topology;
use crate::error::Error;
use crate::store::host::{Event, Pass};
use crate::time::Micros;

/// The breaker for calls with no known node. Shards count from 1, so that workers which know their
/// primary go on while others cannot find it.
pub const DISCOVERY: usize = 0;

pub struct Gate<'a> {
    host: &'a Host<'a>,
    pub started: Micros,
    longest_call: Micros,
    tickets: SmallVec<[Ticket; 1]>,
}

struct Ticket {
    breaker: usize,
    pass: Option<Pass>,
    failure: Option<Error>,
    /// The server's health was not put to the test.
    untested: bool,
}

impl<'a> Gate<'a> {
    pub fn new(host: &'a Host<'a>, started: Micros, longest_call: Micros) -> Self {
        Self { host, started, longest_call, tickets: SmallVec::new() }
    }

    /// `None` if the breaker is open. `on_recovery` runs when a pass is first given by one that is not closed.
    pub fn pass(&mut self, breaker: usize, now: Micros, on_recovery: impl FnOnce()) -> Option<Pass> {
        if let Some(ticket) = self.ticket(breaker) {
            return ticket.pass;
        }
        let pass = self.host.breakers.get(breaker).admit(now, self.longest_call);
        if matches!(pass, Some(Pass::Doubted | Pass::Probe)) {
            on_recovery();
        }
        self.tickets.push(Ticket { breaker, pass, failure: None, untested: false });
        pass
    }

    fn ticket(&mut self, breaker: usize) -> Option<&mut Ticket> {
        self.tickets.iter_mut().find(|ticket| ticket.breaker == breaker)
    }

    pub fn blame(&mut self, breaker: usize, error: &Error) {
        if let Some(ticket) = self.ticket(breaker).filter(|it| !matches!(it.failure, Some(Error::Outage(_))))
        {
            ticket.failure = Some(error.clone());
        }
    }

    pub fn excuse(&mut self, breaker: usize) {
        if let Some(ticket) = self.ticket(breaker) {
            ticket.untested = true;
        }
    }

    /// Adds to `lines` what should be logged.
    pub fn close(&self, routes: &Routes, now: Micros, lines: &mut Vec<String>) {
        let name = &routes.name;
        for ticket in &self.tickets {
            let Some(pass) = ticket.pass else { continue };
            let breaker = self.host.breakers.get(ticket.breaker);
            let subject = || match ticket.breaker {
                DISCOVERY => format!("the search for a primary of {name}"),
                shard if *routes.topology() == Topology::Cluster => format!("shard {shard} of {name}"),
                _ => name.clone(),
            };
            if ticket.failure.is_some() {
                self.host.stats.count(Event::Error, 1);
            }
            match &ticket.failure {
                Some(Error::Outage(cause)) => {
                    if breaker.fail(pass, now, now - self.started) {
                        lines.push(format!(
                            "outage started for {}, so on_failure decides: {cause}",
                            subject()
                        ));
                    }
                }
                None if !ticket.untested => {
                    if pass == Pass::Probe {
                        self.host.breakers.announce_change(self.started);
                    }
                    if breaker.succeed(pass, now) {
                        lines.push(format!("outage ended for {}", subject()));
                    }
                }
                _ => breaker.abstain(pass),
            }
        }
    }
}
