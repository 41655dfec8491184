//! The body of a refusal: an RFC 9457 problem.

use serde::Serialize;

use crate::decision::{Decision, Style};

const QUOTA_EXCEEDED: &str = "https://iana.org/assignments/http-problem-types#quota-exceeded";

#[derive(Serialize)]
pub struct Problem<'a> {
    pub title: &'static str,
    pub status: i64,
    detail: String,
    retry_after: Option<i64>,
    #[serde(flatten)]
    quota: Option<Quota<'a>>,
}

/// The members that the IETF's fields add.
#[derive(Serialize)]
struct Quota<'a> {
    r#type: &'static str,
    #[serde(rename = "violated-policies")]
    violated: Vec<&'a str>,
}

impl<'a> Problem<'a> {
    pub fn new(status: i64, detail: impl Into<String>) -> Self {
        let title = match status {
            400 => "Bad Request",
            403 => "Forbidden",
            411 => "Length Required",
            413 => "Content Too Large",
            429 => "Too Many Requests",
            _ => "Service Unavailable",
        };
        Self { title, status, detail: detail.into(), retry_after: None, quota: None }
    }

    /// `status` is from [`Admission::refusal_status`](super::admission::Admission::refusal_status).
    pub fn of_denial(status: i64, denial: &'a Decision, style: Style) -> Self {
        let retry_after = denial.verdict.retry_after();
        let cause = match (status, retry_after) {
            (503, _) if denial.decider().is_none() => "The server is overloaded.",
            (503, _) => "The rate limit cannot be checked at the moment.",
            (413, _) => "The body is larger than the rate limit can ever admit.",
            (_, None) => "The rate limit can never admit this request.",
            _ => "The rate limit is exceeded.",
        };
        let detail = match retry_after {
            None => cause.into(),
            Some(1) => format!("{cause} Try again in 1 second."),
            Some(seconds) => format!("{cause} Try again in {seconds} seconds."),
        };
        let quota = (status == 429 && style == Style::Draft10).then(|| {
            let mut violated = Vec::new();
            for (_, policy) in denial.violated() {
                if !violated.contains(&&*policy.label) {
                    violated.push(&*policy.label);
                }
            }
            Quota { r#type: QUOTA_EXCEEDED, violated }
        });
        Self { retry_after, quota, ..Self::new(status, detail) }
    }

    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("it holds only text and numbers")
    }
}
