use crate::limit::Limit;
use fastrand::Rng;

use super::support::limit;

const TYPED: &[(&str, &str)] = &[
    ("100/minute", "100/minute"),
    ("  100 / MINUTE \r\n", "100/minute"),
    ("\u{feff}100\u{a0}per\u{a0}minute", "100/minute"),
    ("100 requests per 60 seconds", "100/minute"),
    ("100/1min sliding window", "100/minute"),
    ("1_000/Hrs", "1000/hour"),
    ("5/15 minutes", "5/15m"),
    ("5/1.5s", "5/1500ms"),
    ("5/1.001ms", "5/1.001ms"),
    ("5/14 days", "5/2w"),
    ("10r/s queue=5", "10/second queue 5"),
    ("10r/s", "10/second"),
    ("rate=10r/s", "10/second queue 0"),
    ("rate=10r/s burst=5;", "10/second queue 5"),
    ("30r/m burst=5 nodelay", "30/minute burst 6"),
    ("rate=10/s burst=5", "10/second burst 5"),
    ("100/day|10/hour", "100/day; 10/hour"),
    ("5 attempts every 15 minutes, penalty 1h, 9/d token bucket", "5/15m penalty 1h; 9/day bucket"),
    ("5/0.250s leaky bucket", "5/250ms queue 0"),
    ("20/sec bucket burst 20", "20/second bucket"),
    ("10/s queue 5", "10/second queue 5"),
    ("0/s queue 5", "0/second queue 0"),
    ("2/m unaligned fixed", "2/minute fixed unaligned"),
    ("2/m approx", "2/minute approximate"),
    ("9/1 Months fixed FROM 15th", "9/month from 15"),
    ("9/24h europe/berlin fixed", "9/day fixed Europe/Berlin"),
    ("9/7d fixed utc", "9/week fixed"),
    ("9/yr Etc/GMT+5", "9/year Etc/GMT+5"),
    ("5/15m as Log-in.1 penalty 60 min", "5/15m penalty 1h as Log-in.1"),
    ("10/second,1000/day;", "10/second; 1000/day"),
    ("140737488355328/400d", "140737488355328/400d"),
];

#[test]
fn text_is_read_as_people_type_it_and_written_so_that_it_reads_back() {
    for (typed, canonical) in TYPED {
        assert_eq!(limit(typed).text(), *canonical);
        assert_eq!(limit(canonical).text(), *canonical);
    }
}

#[test]
fn a_refusal_names_its_cause() {
    let many = "1/s;".repeat(33);
    let long = " ".repeat(9000);
    for (text, cause) in [
        ("", "no limit"),
        ("100", "no period"),
        ("100/", "needs a unit"),
        ("100/60", "needs a unit"),
        ("100 minute", "\"per\""),
        ("minute", "expected a count"),
        ("1,000/hour", "thousands"),
        ("1.000/hour", "thousands"),
        ("1 000/hour", "\"per\""),
        ("0.5/s", "whole number"),
        ("1/3.600s", "thousands"),
        ("10/s burst 5 nodelay", "nginx's form"),
        ("rate=5r/s burst=12 delay=8", "two stages"),
        ("100/day and 10/hour", "between limits"),
        ("100/day+10/hour", "between limits"),
        ("100/day & 10/hour", "between limits"),
        ("100/minute/user", "the key"),
        ("100/minute per user", "the key"),
        ("10k/day", "in full"),
        ("1/quarter", "expected one of"),
        ("-1/s", "negative"),
        ("1/minuet", "did you mean \"minute\""),
        ("1/s fixd", "did you mean \"fixed\""),
        ("1/s 2/m", "between limits"),
        ("1/1h30m", "one unit"),
        ("1/s fixed burst 2", "different algorithms"),
        ("1/s burst 2 burst 3", "twice"),
        ("1/s burst", "a number after"),
        ("1/0s", "1 ms"),
        ("1/401d", "400 days"),
        ("1/day burst 401", "400 days"),
        ("0/s burst 1", "400 days"),
        ("140737488355329/s", "2^47"),
        ("99999999999999999999/s", "2^47"),
        ("1/s queue 99999999999999999999", "2^47"),
        ("1/3 months", "in days"),
        ("1/month sliding", "30d"),
        ("1/month from 32", "1 to 31"),
        ("1/year from 2", "only a month"),
        ("1/day Europe/Berlin", "\"fixed\""),
        ("1/month Mars/Olympus", "time zone"),
        ("1/month ../../etc/passwd", "time zone"),
        ("1/s penalty 0s", "a penalty"),
        ("1/s as a\"b", "a name"),
        ("1/s as", "a name"),
        ("1/s\0", "\\0"),
        (&many, "at most 32"),
        (&long, "longer than"),
    ] {
        let message = Limit::parse(text.as_bytes()).expect_err(text).to_string();
        assert!(message.contains(cause), "{text:?} gave {message}");
    }
}

#[test]
fn mangled_text_is_refused_or_reads_back() {
    let mut rng = Rng::with_seed(3);
    let mut accepted = 0;
    for _ in 0..40_000 {
        let mut text = rng.choice(TYPED).unwrap().0.as_bytes().to_vec();
        for _ in 0..rng.u8(1..4) {
            let (other, at) = (rng.choice(TYPED).unwrap().0.as_bytes(), rng.usize(..=text.len()));
            match rng.u8(..4) {
                0 => text.insert(at, rng.u8(..)),
                1 => text.insert(at, *rng.choice(b"0123456789._,/ ").unwrap()),
                2 => text.truncate(at),
                _ => _ = text.splice(at..at, other[rng.usize(..other.len())..].iter().copied()),
            }
        }
        if let Ok(parsed) = Limit::parse(&text) {
            assert_eq!(limit(parsed.text()).text(), parsed.text());
            accepted += 1;
        }
    }
    assert!(accepted > 1000);
}
