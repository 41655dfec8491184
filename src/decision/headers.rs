//! A decision as response headers.

use super::Decision;
use crate::error::{Error, Result, quoted};
use crate::limit::Policy;
use crate::time::whole_seconds;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    RateLimit,
    XRateLimit,
    /// Draft 10 of the IETF's fields.
    Draft10,
    None,
}

impl Style {
    pub fn parse(name: &[u8]) -> Result<Self> {
        let styles = [
            ("ratelimit", Self::RateLimit),
            ("x-ratelimit", Self::XRateLimit),
            ("draft-10", Self::Draft10),
            ("none", Self::None),
        ];
        let found = styles.iter().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name.trim_ascii()));
        found.map(|style| style.1).ok_or_else(|| {
            let known = styles.map(|style| style.0).join(", ");
            Error::Value(format!("unknown header style {}; the styles are {known}", quoted(name)))
        })
    }
}

/// What a limit counts, by the names of the IETF's fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    #[default]
    Requests,
    ContentBytes,
    ConcurrentRequests,
}

/// A header's name, as its place in [`Header::NAMES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    Limit,
    Remaining,
    Reset,
    XLimit,
    XRemaining,
    XReset,
    Policy,
    Quota,
    RetryAfter,
}

impl Header {
    pub const NAMES: [&str; 9] = [
        "RateLimit-Limit",
        "RateLimit-Remaining",
        "RateLimit-Reset",
        "X-RateLimit-Limit",
        "X-RateLimit-Remaining",
        "X-RateLimit-Reset",
        "RateLimit-Policy",
        "RateLimit",
        "Retry-After",
    ];
}

impl Decision {
    /// Says what the limits of some keys count. The others count requests.
    pub fn set_unit(&mut self, unit: Unit, applies_to: impl Fn(&[u8]) -> bool) {
        let hits = self.hits().zip(0..).map(|(hit, index)| u32::from(applies_to(hit.key)) << index).sum();
        self.other_unit = (unit, hits);
    }

    /// Gives `emit` the style's headers, and `Retry-After` where a denial can pass.
    #[inline]
    pub fn headers(&self, style: Style, mut emit: impl FnMut(Header, &str)) {
        let (verdict, decider) = (&self.verdict, self.decider());
        let style = if decider.is_some() { style } else { Style::None };
        if let (Style::Draft10, Some((_, decider))) = (style, decider) {
            let mut policies: Vec<String> = Vec::new();
            let (unit, hits) = self.other_unit;
            let units =
                (0..u32::BITS).map(|index| if hits >> index & 1 == 1 { unit } else { Unit::Requests });
            let fields = self.hits().zip(units).flat_map(|(hit, unit)| {
                hit.limit.policies().iter().map(move |policy| policy_field(policy, unit))
            });
            for policy in fields {
                if !policies.contains(&policy) {
                    policies.push(policy);
                }
            }
            emit(Header::Policy, &policies.join(", "));
            let name = &decider.label;
            emit(Header::Quota, &format!("\"{name}\";r={};t={}", verdict.remaining, verdict.reset_seconds()));
        }
        let mut number = |header, value: i64| emit(header, itoa::Buffer::new().format(value));
        if style == Style::RateLimit {
            number(Header::Limit, verdict.limit);
            number(Header::Remaining, verdict.remaining);
            number(Header::Reset, verdict.reset_seconds());
        } else if style == Style::XRateLimit {
            number(Header::XLimit, verdict.limit);
            number(Header::XRemaining, verdict.remaining);
            number(Header::XReset, whole_seconds(verdict.now + verdict.reset));
        }
        if let Some(seconds) = verdict.retry_after() {
            number(Header::RetryAfter, seconds);
        }
    }
}

/// A label holds no quote or backslash, so it is a structured field's string as it stands. A bucket's
/// window is the time that its burst takes to refill.
fn policy_field(policy: &Policy, unit: Unit) -> String {
    let periods = if policy.drains() { policy.capacity as f64 / policy.count.max(1) as f64 } else { 1.0 };
    let window = whole_seconds((policy.period as f64 * periods) as i64).max(1);
    let quota = format!("\"{}\";q={}", policy.label, policy.capacity);
    match unit {
        Unit::Requests => format!("{quota};w={window}"),
        Unit::ContentBytes => format!("{quota};qu=\"content-bytes\";w={window}"),
        Unit::ConcurrentRequests => format!("{quota};qu=\"concurrent-requests\""),
    }
}
