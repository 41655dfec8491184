//! Finds where a reply ends, which redis-rs's parser can do only by blocking on the socket.

use std::io;

use redis::Value;

const MAX_LINE_BYTES: usize = 16 * 1024;
const MAX_REPLY_BYTES: usize = 16 * 1024 * 1024;

/// The first reply in `bytes` and its length, or `None` if it has not all come.
pub fn first(bytes: &[u8]) -> io::Result<Option<(Value, usize)>> {
    let (mut end, mut missing) = (0, 1);
    while missing > 0 {
        let Some((kind, text)) = line(&bytes[end..])? else { return Ok(None) };
        let start = end + text.len() + 3;
        let size = if matches!(kind, b'$' | b'*') && text != b"-1" { Some(size(text)?) } else { None };
        (end, missing) = match (kind, size) {
            (b'$', Some(length)) => (start + length + 2, missing - 1),
            (_, items) => (start, missing - 1 + items.unwrap_or(0)),
        };
        if end + missing > MAX_REPLY_BYTES {
            return Err(garbage());
        }
        if end > bytes.len() {
            return Ok(None);
        }
        // Every script answers with a lone string, on which the parser would spend 0.2 µs or more.
        if bytes[0] == b'$' && size.is_some() {
            let string = bytes[start..end].strip_suffix(b"\r\n").ok_or_else(garbage)?;
            return Ok(Some((Value::BulkString(string.to_vec()), end)));
        }
    }
    Ok(Some((redis::parse_redis_value(&bytes[..end]).map_err(|_| garbage())?, end)))
}

/// The type byte and the text of the line that starts `bytes`.
fn line(bytes: &[u8]) -> io::Result<Option<(u8, &[u8])>> {
    let Some((&kind, rest)) = bytes.split_first() else { return Ok(None) };
    if !matches!(kind, b'$' | b'*' | b'+' | b'-' | b':') {
        return Err(garbage());
    }
    match rest.iter().take(MAX_LINE_BYTES).position(|&byte| byte == b'\n') {
        Some(end) => Ok(Some((kind, rest[..end].strip_suffix(b"\r").ok_or_else(garbage)?))),
        None if rest.len() < MAX_LINE_BYTES => Ok(None),
        None => Err(garbage()),
    }
}

fn size(text: &[u8]) -> io::Result<usize> {
    str::from_utf8(text)
        .ok()
        .and_then(|text| text.parse().ok())
        .filter(|&size| size <= MAX_REPLY_BYTES)
        .ok_or_else(garbage)
}

pub fn garbage() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "its answer is not what Redis would send")
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLIES: [&[u8]; 6] = [
        b"$4\r\n\r\n\0$\r\n",
        b"$0\r\n\r\n",
        b"$-1\r\n",
        b"-ERR no\r\n",
        b"*0\r\n",
        b"*3\r\n:1\r\n*1\r\n$1\r\na\r\n+OK\r\n",
    ];

    #[test]
    fn a_reply_is_taken_only_when_whole() {
        for reply in REPLIES {
            for length in 0..reply.len() {
                assert_eq!(first(&reply[..length]).unwrap(), None);
            }
            let expected = (redis::parse_redis_value(reply).unwrap(), reply.len());
            assert_eq!(first(&[reply, b"+next\r\n"].concat()).unwrap(), Some(expected));
        }
    }

    #[test]
    fn garbage_is_refused_without_waiting_for_more() {
        let (endless, deep) =
            (vec![b'+'; 2 * MAX_LINE_BYTES], [&b"*1\r\n".repeat(10_000)[..], b":1\r\n"].concat());
        for bytes in
            [&b"HTTP"[..], b"$x\r\n", b"$-2\r\n", b"$1\r\nabc", b"*99999999999\r\n", b"+\n", &endless, &deep]
        {
            assert!(first(bytes).is_err(), "{}", bytes.escape_ascii());
        }
    }

    #[test]
    fn mutated_replies_never_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let mut bytes = [random.choice(REPLIES).unwrap(), random.choice(REPLIES).unwrap()].concat();
            let at = random.usize(..bytes.len());
            bytes[at] = *random.choice(b"$*-+:\r\n019\xff").unwrap();
            assert!(first(&bytes).ok().flatten().is_none_or(|(_, length)| length <= bytes.len()));
        }
    }
}
