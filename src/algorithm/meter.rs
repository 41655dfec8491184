//! What an algorithm has to provide.

use bytemuck::{Pod, Zeroable};

use super::Reading;
use super::log::{Log, LogFull};
use super::spec::Spec;
use crate::time::{Micros, NEVER};

/// Usage saturates here, which keeps every sum exact in Lua's doubles.
pub const MAX_USAGE: i64 = (1 << 48) - 1;

/// An algorithm's view of a counter at one time, `at`: a struct of up to three `i64`s, of which the first
/// is the one that a charge adds to.
pub trait Meter: Pod {
    /// Brings what is stored up to [`State::at`], for a caller whose hit fits while usage is at most `room`.
    fn read(spec: &Spec, state: &State, log: &mut Log, now: Micros, room: i64) -> Self;

    /// What counts against the capacity.
    fn usage(&self, spec: &Spec, at: Micros) -> i64;

    /// When usage will have fallen to `target`, which it is now above.
    fn time_at(&self, spec: &Spec, at: Micros, target: i64) -> Micros;

    /// Adds units or, if they are negative, gives them back, here and in what is stored.
    fn add(
        &mut self,
        spec: &Spec,
        state: &mut State,
        log: &mut Log,
        change: Change<Self>,
    ) -> Result<(), LogFull>;

    /// Makes what is stored here go on from a meter that another store read, having just added `added`.
    fn resume(self, _: &Spec, state: &mut State, _: &mut Log, reading: &Reading, _added: i64) {
        state.store(reading.at, self);
    }

    /// The last time at which a hit that is added now may go, and still count where it should.
    fn latest_turn(&self, _: &Spec, _: Micros) -> Micros {
        NEVER
    }

    /// When all of the usage, of which there is some, will be gone.
    #[inline]
    fn ends(&self, spec: &Spec, _: &State, at: Micros) -> Micros {
        self.time_at(spec, at, 0)
    }
}

#[derive(Clone, Copy)]
pub struct Change<M> {
    pub at: Micros,
    /// When the hit goes, which is `at` unless it has booked a later turn.
    pub turn: Micros,
    pub units: i64,
    /// For a refund, when its charge was made and the meter as that left it.
    pub charge: Option<(Micros, M)>,
}

/// What a store keeps for a counter. All zeroes is an unused one.
#[derive(Clone, Copy, Debug, Default)]
pub struct State {
    /// When `numbers` were true.
    pub stamp: Micros,
    pub blocked_until: Micros,
    /// When usage last rose from nothing. An earlier charge has nothing left to refund.
    pub opened: Micros,
    pub numbers: Numbers,
}

impl State {
    /// `now`, or the stamp if that is later: a clock that steps back gives nothing back.
    #[inline]
    pub fn at(&self, now: Micros) -> Micros {
        now.max(self.stamp)
    }

    #[inline]
    pub(super) fn store<T: Pod>(&mut self, stamp: Micros, fields: T) {
        (self.stamp, self.numbers) = (stamp, Numbers::pack(fields));
    }
}

/// One of an algorithm's structs, packed for a store. Only that algorithm gives it a meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Numbers(pub [i64; 3]);

impl Numbers {
    #[inline]
    pub fn pack<T: Pod>(fields: T) -> Self {
        let mut numbers = Self::default();
        bytemuck::bytes_of_mut(&mut numbers)[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&fields));
        numbers
    }

    #[inline]
    pub fn unpack<T: Pod>(self) -> T {
        bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&self)[..size_of::<T>()])
    }
}

/// `(a·b + c) / d` and its remainder, for operands that are not negative. The quotient saturates.
#[inline]
pub fn divmod(a: i64, b: i64, c: i64, d: i64) -> (i64, i64) {
    let (sum, d) = (u128::from(a as u64) * u128::from(b as u64) + u128::from(c as u64), d as u64);
    match u64::try_from(sum) {
        // The wide division is a library call, several times slower.
        Ok(sum) => ((sum / d).min(i64::MAX as u64) as i64, (sum % d) as i64),
        Err(_) => ((sum / u128::from(d)).min(i64::MAX as u128) as i64, (sum % u128::from(d)) as i64),
    }
}
