//! The retry policy: what becomes of a call after each attempt, and what its breaker is told.
//!
//! A call is sent again only when it is certain not to have run. Nothing here does I/O or reads a clock.

use redis::ServerError;

use super::call::CROSS_SLOT;
use super::refusal::{Redirect, Refusal, USE_CLUSTER};
use crate::dsn::Address;
use crate::error::{Error, Outage};
use crate::time::{MILLISECOND, Micros};

/// Enough for a redirection and then a missing script. Further rounds wait for the Cluster to settle.
const ROUNDS_WITHOUT_PAUSE: i64 = 3;
const LONGEST_PAUSE: Micros = 8 * MILLISECOND;

/// How one attempt at a call ended.
pub enum Attempt {
    Answered(Vec<u8>),
    /// The node at this address gave an error reply.
    Refused(ServerError, Address),
    /// No byte of it left this host.
    Unsent(Error),
    /// It may have run.
    Unanswered(Error),
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Answer(Vec<u8>),
    /// Send it again, in the way that [`Retry`] now says.
    Resend,
    /// The same, and its node gets scripts that do without `TIME` from now on.
    ResendWithoutTime,
    /// The same, and its slot is at this address from now on.
    Moved(Address),
    /// Look for its primary again, and send it there on a new connection.
    Reroute,
    GiveUp(Error),
}

/// What a call's earlier attempts mean for its next one.
#[derive(Debug, Default, PartialEq)]
pub struct Retry {
    pub redirect: Option<Box<Redirect>>,
    /// The server lacks the script.
    pub needs_source: bool,
    was_rerouted: bool,
}

impl Retry {
    pub fn after(&mut self, attempt: Attempt, is_cluster: bool, has_time: bool) -> Next {
        let (reply, from) = match attempt {
            Attempt::Answered(answer) => return Next::Answer(answer),
            Attempt::Unanswered(error) => return Next::GiveUp(error),
            Attempt::Unsent(error) => return self.reroute_once(error, has_time),
            Attempt::Refused(reply, from) => (reply, from),
        };
        let error = |refusal: Refusal| refusal.into_error(&reply, &from);
        match Refusal::of(&reply, &from) {
            Refusal::NoScript => self.needs_source = true,
            Refusal::NoTime => return Next::ResendWithoutTime,
            Refusal::CrossSlot if !is_cluster => return Next::Answer(CROSS_SLOT.into()),
            Refusal::TryAgain => self.redirect = None,
            Refusal::Redirect(_) if !is_cluster => return Next::GiveUp(error(Refusal::Mistake(USE_CLUSTER))),
            Refusal::Redirect(redirect) if redirect.is_ask => self.redirect = Some(Box::new(redirect)),
            Refusal::Redirect(moved) => return Next::Moved(self.redirect.insert(Box::new(moved)).to.clone()),
            Refusal::Demoted => return self.reroute_once(error(Refusal::Demoted), has_time),
            refusal => return Next::GiveUp(error(refusal)),
        }
        Next::Resend
    }

    fn reroute_once(&mut self, error: Error, has_time: bool) -> Next {
        if self.was_rerouted || !has_time || matches!(error, Error::Configuration(_)) {
            return Next::GiveUp(error);
        }
        (self.was_rerouted, self.redirect) = (true, None);
        Next::Reroute
    }

    /// Whether the call must follow `ASKING`.
    pub fn is_asking(&self) -> bool {
        self.redirect.as_ref().is_some_and(|redirect| redirect.is_ask)
    }

    /// Whether its own server is why the call ran out of time. Otherwise another shard used the time up.
    pub fn blames_server(&self, rounds: i64) -> bool {
        self.was_rerouted || rounds >= ROUNDS_WITHOUT_PAUSE
    }
}

/// How long to wait before the round that follows so many `rounds`.
pub fn pause(rounds: i64, time_left: Micros) -> Micros {
    ((rounds - ROUNDS_WITHOUT_PAUSE) * MILLISECOND / 2).min(LONGEST_PAUSE).min(time_left).max(0)
}

/// What a batch has shown of one shard, from best to worst. Its breaker is told the worst.
#[derive(Debug, PartialEq)]
pub enum Health {
    Up,
    Untested,
    /// This never opens a breaker, since every caller must see the mistake.
    Misconfigured,
    Down(Outage),
}

impl Health {
    pub fn after_error(error: &Error) -> Self {
        if let Error::Outage(cause) = error { Self::Down(cause.clone()) } else { Self::Misconfigured }
    }

    /// A server that takes no writes still answers a denial or a peek, which must not pass for a recovery.
    pub fn after_test_write(reply: &ServerError, from: &Address) -> Self {
        let refusal = Refusal::of(reply, from);
        let is_down = matches!(refusal, Refusal::Unwritable | Refusal::Demoted);
        if is_down { Self::after_error(&refusal.into_error(reply, from)) } else { Self::Up }
    }

    /// Of two outages it keeps the first, which is the likelier cause.
    pub fn keep_worse(&mut self, other: Self) {
        match (&self, &other) {
            (Self::Down(_), _) | (_, Self::Up) | (Self::Misconfigured, Self::Untested) => {}
            _ => *self = other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::refusal::tests::{error, tcp};
    use super::*;
    use crate::error::RedisOutage;

    const READONLY: &str = "READONLY You can't write against a read only replica.";

    fn refused(line: &str) -> Attempt {
        Attempt::Refused(error(line), tcp("node", 1))
    }

    fn outage() -> Error {
        RedisOutage::Connection { address: "node:1".into(), cause: "reset".into() }.into()
    }

    fn mistake() -> Error {
        Error::Configuration("a wrong password".into())
    }

    fn in_cluster(retry: &mut Retry, attempt: Attempt) -> Next {
        retry.after(attempt, true, true)
    }

    #[test]
    fn an_answer_ends_the_call_even_after_the_deadline() {
        assert_eq!(Retry::default().after(Attempt::Answered(vec![7]), false, false), Next::Answer(vec![7]));
    }

    #[test]
    fn a_call_that_may_have_run_is_never_sent_again() {
        assert_eq!(in_cluster(&mut Retry::default(), Attempt::Unanswered(outage())), Next::GiveUp(outage()));
        for line in [
            "ERR user_script:3: attempt to compare nil with number script: 1f, on @user_script:3.",
            "ERR Script attempted to access a non local key in a cluster node script: 1f, on @user_script:9.",
            "TRYAGAIN Multiple keys request during rehashing of slot script: 1f, on @user_script:9.",
            "ERR user_script:3: no such thing as a-READONLY b script: 1f, on @user_script:3.",
            "OOM command not allowed script: 1f, on @user_script:9.",
            "BUSY Redis is busy running a script",
            "NEWCODE from a later Redis",
        ] {
            let next = in_cluster(&mut Retry::default(), refused(line));
            assert!(matches!(next, Next::GiveUp(Error::Outage(_))), "{line}: {next:?}");
        }
    }

    #[test]
    fn a_missing_script_is_sent_with_its_source_to_the_same_node() {
        let mut retry = Retry::default();
        assert_eq!(in_cluster(&mut retry, refused("ASK 5 other:2")), Next::Resend);
        assert!(!retry.needs_source);
        assert_eq!(in_cluster(&mut retry, refused("NOSCRIPT No matching script")), Next::Resend);
        assert!(retry.needs_source);
        assert_eq!(retry.redirect.as_deref(), Some(&Redirect { to: tcp("other", 2), is_ask: true }));
    }

    #[test]
    fn a_script_that_got_no_time_is_sent_again() {
        for line in [
            "ERR NOTIME script: 1f, on @user_script:9.",
            "NOTIME script: 1f, on @user_script:9.",
            "ERR Error running script (call to f_1): @user_script:9: NOTIME",
        ] {
            assert_eq!(in_cluster(&mut Retry::default(), refused(line)), Next::ResendWithoutTime, "{line}");
        }
    }

    #[test]
    fn moved_is_followed_and_remembered() {
        let mut retry = Retry::default();
        in_cluster(&mut retry, refused("ASK 5 other:2"));
        assert_eq!(in_cluster(&mut retry, refused("MOVED 5 third:3")), Next::Moved(tcp("third", 3)));
        assert_eq!(retry.redirect.as_deref(), Some(&Redirect { to: tcp("third", 3), is_ask: false }));
    }

    #[test]
    fn keys_in_transit_start_again_from_the_slots_owner() {
        let mut retry = Retry::default();
        in_cluster(&mut retry, refused("ASK 5 other:2"));
        assert_eq!(in_cluster(&mut retry, refused("TRYAGAIN Multiple keys request")), Next::Resend);
        assert_eq!(retry, Retry::default());
    }

    #[test]
    fn a_redirection_outside_a_cluster_is_a_mistake() {
        let next = Retry::default().after(refused("MOVED 5 other:2"), false, true);
        assert!(matches!(next, Next::GiveUp(Error::Configuration(text)) if text.ends_with(USE_CLUSTER)));
    }

    #[test]
    fn a_call_that_has_not_run_is_rerouted_once_while_there_is_time() {
        for attempt in [|| Attempt::Unsent(outage()), || refused(READONLY)] {
            let mut retry = Retry::default();
            assert!(matches!(retry.after(attempt(), true, false), Next::GiveUp(Error::Outage(_))));
            in_cluster(&mut retry, refused("ASK 5 other:2"));
            assert_eq!(in_cluster(&mut retry, attempt()), Next::Reroute);
            assert_eq!(retry.redirect, None);
            assert!(matches!(in_cluster(&mut retry, attempt()), Next::GiveUp(Error::Outage(_))));
        }
    }

    #[test]
    fn a_mistake_is_not_tried_again() {
        assert_eq!(in_cluster(&mut Retry::default(), Attempt::Unsent(mistake())), Next::GiveUp(mistake()));
        let next = in_cluster(&mut Retry::default(), refused("NOAUTH Authentication required."));
        assert!(matches!(next, Next::GiveUp(Error::Configuration(_))));
    }

    #[test]
    fn pauses_start_late_grow_and_keep_the_deadline() {
        assert_eq!(
            [1, 3, 4, 5, 19, 500].map(|rounds| pause(rounds, 50_000)),
            [0, 0, 500, 1_000, 8_000, 8_000]
        );
        assert_eq!([300, 0, -5].map(|time_left| pause(500, time_left)), [300, 0, 0]);
    }

    #[test]
    fn a_server_is_not_blamed_for_time_that_another_used() {
        let mut retry = Retry::default();
        assert_eq!([0, 2, 3].map(|rounds| retry.blames_server(rounds)), [false, false, true]);
        in_cluster(&mut retry, Attempt::Unsent(outage()));
        assert!(retry.blames_server(0));
    }

    #[test]
    fn a_breaker_is_told_the_worst_and_the_first_outage() {
        let ranked = [
            || Health::Up,
            || Health::Untested,
            || Health::after_error(&mistake()),
            || Health::after_error(&outage()),
        ];
        for (first, second) in (0..4).flat_map(|first| (0..4).map(move |second| (first, second))) {
            let mut health = ranked[first]();
            health.keep_worse(ranked[second]());
            assert_eq!(health, ranked[first.max(second)]());
        }
        assert_eq!(ranked[2](), Health::Misconfigured);
        let mut health = Health::Down(RedisOutage::Nonsense.into());
        health.keep_worse(Health::after_error(&outage()));
        assert_eq!(health, Health::Down(RedisOutage::Nonsense.into()));
    }

    #[test]
    fn only_a_server_that_takes_no_writes_fails_the_test_write() {
        let is_down =
            |line| matches!(Health::after_test_write(&error(line), &tcp("node", 1)), Health::Down(_));
        assert_eq!(
            [READONLY, "OOM full", "ASK 5 other:2", "NOPERM no"].map(is_down),
            [true, true, false, false]
        );
    }
}
