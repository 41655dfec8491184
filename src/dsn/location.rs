//! The syntax of a DSN. A URL parser does not serve: it takes one host, and cuts a password at `/`, `?` or `#`.

use std::ffi::OsStr;
use std::net::Ipv6Addr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use percent_encoding::percent_decode;

use super::foreign::Setting;
use super::options::{is_known, is_word};
use super::{Address, PathOrName, Topology, invalid};
use crate::error::Result;
use crate::error::hint::hint;

const MAX_BYTES: usize = 16 * 1024;
const MAX_NAME_BYTES: usize = 100;
const MAX_HOST_BYTES: usize = 253;
const MAX_SOCKET_PATH_BYTES: usize = 107;
pub const REDIS_PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;
const SCHEMES: [&str; 11] = [
    "shm",
    "memory",
    "unix",
    "redis",
    "rediss",
    "valkey",
    "valkeys",
    "redis+sentinel",
    "rediss+sentinel",
    "redis+cluster",
    "rediss+cluster",
];

pub struct Dsn<'a> {
    pub location: Location<'a>,
    pub query: &'a [u8],
}

pub enum Location<'a> {
    Memory,
    Shared(PathOrName),
    Redis(RedisUrl<'a>),
}

pub struct RedisUrl<'a> {
    pub tls: bool,
    /// What stands before the `@`, still encoded.
    pub credentials: &'a [u8],
    pub topology: Topology,
    /// Empty if the query is to name them.
    pub addresses: Vec<Address>,
    pub database: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Socket,
    Single,
    Sentinel,
    Cluster,
}

impl<'a> Dsn<'a> {
    pub fn parse(dsn: &'a [u8]) -> Result<Self> {
        const EXAMPLES: &str = "such as redis://127.0.0.1 or shm://myapp";
        let dsn = match dsn.strip_prefix("\u{feff}".as_bytes()).unwrap_or(dsn).trim_ascii() {
            // Docker's env files keep the quotes that other readers of them drop.
            [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner,
            dsn => dsn,
        };
        if dsn.is_empty() {
            return invalid(format!("The DSN is empty (is its variable set?); give one {EXAMPLES}"));
        }
        if dsn.len() > MAX_BYTES {
            return invalid(format!("The DSN is longer than {MAX_BYTES} bytes"));
        }
        let (scheme, rest) = split(dsn, b':');
        let (place, _) = split(rest, b'?');
        // Symfony and Predis leave the slashes out where no host follows.
        let has_no_host = place.starts_with(b"/") || place.ends_with(b"@") || rest.starts_with(b"?");
        let Some(rest) = rest.strip_prefix(b"//").or(has_no_host.then_some(rest)) else {
            return invalid(format!("The DSN must start with a scheme, {EXAMPLES}"));
        };
        let scheme = String::from_utf8_lossy(scheme).to_ascii_lowercase();
        let (place, query) = split(rest, b'?');
        let (tls, form) = match scheme.replace("valkey", "redis").as_str() {
            "memory" if matches!(place, b"" | b"/") => return Ok(Self { location: Location::Memory, query }),
            "memory" => {
                return invalid("memory:// takes no name: it is private to its object. shm://name is shared");
            }
            "shm" => return Ok(Self { location: Location::Shared(shared(place)?), query }),
            "unix" | "redis+unix" | "redis+socket" => (false, Form::Socket),
            "redis" | "tcp" => (false, Form::Single),
            "rediss" | "tls" | "ssl" | "redis+tls" | "redis+ssl" => (true, Form::Single),
            "redis+sentinel" => (false, Form::Sentinel),
            "rediss+sentinel" => (true, Form::Sentinel),
            "redis+cluster" => (false, Form::Cluster),
            "rediss+cluster" => (true, Form::Cluster),
            _ => {
                return invalid(format!(
                    "The DSN's scheme is unknown; {}",
                    hint(&scheme, SCHEMES.into_iter())
                ));
            }
        };
        let (place, query) = split_query(rest, |place| RedisUrl::parse(place, tls, form).is_ok())?;
        Ok(Self { location: Location::Redis(RedisUrl::parse(place, tls, form)?), query })
    }
}

/// Tells the `?` that starts the options from one in a password, given that an option may hold an `@`.
fn split_query(text: &[u8], is_location: impl Fn(&[u8]) -> bool) -> Result<(&[u8], &[u8])> {
    let last_at = text.iter().rposition(|&byte| byte == b'@').unwrap_or(0);
    for mark in (0..text.len()).filter(|&index| text[index] == b'?') {
        let (place, query) = (&text[..mark], &text[mark + 1..]);
        if mark >= last_at || text.starts_with(b"/") {
            return Ok((place, query));
        }
        let (name, _) = split(split(query, b'&').0, b'=');
        if is_known(name) || Setting::parse(name, b"").is_some() && is_location(place) {
            return Ok((place, query));
        }
        if is_word(name) && is_location(place) {
            return invalid(
                "The DSN is ambiguous: its ? starts either an unknown option or a part of the password. \
                 In a password write ? as %3F, or use the password option",
            );
        }
    }
    Ok((text, b""))
}

impl<'a> RedisUrl<'a> {
    fn parse(place: &'a [u8], tls: bool, form: Form) -> Result<Self> {
        let at = if form == Form::Socket {
            place.windows(2).rposition(|pair| pair == b"@/")
        } else {
            place.iter().rposition(|&byte| byte == b'@')
        };
        let (credentials, place) = match at {
            Some(at) if form != Form::Socket || !place.starts_with(b"/") => (&place[..at], &place[at + 1..]),
            _ => (&b""[..], place),
        };
        let mut url = Self { tls, credentials, topology: Topology::Single, addresses: vec![], database: 0 };
        if form == Form::Socket {
            url.addresses.push(socket(&decode(place))?);
            return Ok(url);
        }

        if form == Form::Single && place.starts_with(b"/") {
            // Symfony's way to name a socket, with the database as the last part of its path.
            let last = place.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            let has_database = last.iter().all(u8::is_ascii_digit);
            let path = if has_database { &place[..place.len() - last.len() - 1] } else { place };
            url.addresses.extend((!path.is_empty()).then(|| socket(&decode(path))).transpose()?);
            url.database = if has_database && !last.is_empty() { database(last)? } else { 0 };
            return Ok(url);
        }

        let (hosts, mut path) = split(place, b'/');
        let default_port = if form == Form::Sentinel { SENTINEL_PORT } else { REDIS_PORT };
        for host in hosts.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|host| !host.is_empty())
        {
            url.addresses.push(address(host, default_port)?);
        }
        match form {
            Form::Sentinel => {
                let master;
                (master, path) = split(path, b'/');
                url.topology = Topology::Sentinel { master: master_name(decode(master))? };
            }
            Form::Cluster => url.topology = Topology::Cluster,
            _ => {}
        }
        let path = path.strip_suffix(b"/").unwrap_or(path);
        if !path.is_empty() {
            url.database = database(path)?;
        }
        Ok(url)
    }
}

pub fn address(text: &[u8], default_port: u16) -> Result<Address> {
    let text = String::from_utf8_lossy(text).to_ascii_lowercase();
    if text.parse::<Ipv6Addr>().is_ok() {
        return invalid("An IPv6 address in a DSN needs brackets, as in redis://[::1]:6379");
    }
    let (host, port) = text.rsplit_once(':').filter(|_| !text.ends_with(']')).unwrap_or((&text, ""));
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let host = match bracketed.map(str::parse::<Ipv6Addr>) {
        Some(Ok(ip)) => ip.to_string(),
        None if is_name(host.as_bytes(), MAX_HOST_BYTES) => host.to_owned(),
        _ => {
            return invalid(
                "The DSN's host is not a name or an address; the form is user:password@host:port",
            );
        }
    };
    match if port.is_empty() { Some(default_port) } else { number(port.as_bytes()) } {
        Some(port @ 1..) => Ok(Address::Tcp { host, port }),
        _ => invalid("The DSN's port is not a number from 1 to 65535; the form is user:password@host:port"),
    }
}

pub fn socket(name: &[u8]) -> Result<Address> {
    let path = path(name, "The DSN's socket path")?;
    if !path.is_absolute() {
        return invalid("The DSN's socket path must be absolute, as in unix:///run/redis.sock");
    }
    if path.as_os_str().len() > MAX_SOCKET_PATH_BYTES {
        return invalid(format!("The DSN's socket path is longer than {MAX_SOCKET_PATH_BYTES} bytes"));
    }
    Ok(Address::Unix(path))
}

pub fn master_name(name: Vec<u8>) -> Result<String> {
    match String::from_utf8(name) {
        Ok(name) if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(name),
        _ => invalid("A Sentinel DSN needs the master's name, as in redis+sentinel://host:26379/mymaster"),
    }
}

pub fn database(text: &[u8]) -> Result<u32> {
    number(text).map_or_else(|| invalid("The database must be a number, as in redis://127.0.0.1/2"), Ok)
}

fn shared(place: &[u8]) -> Result<PathOrName> {
    let place = decode(place);
    if place.starts_with(b"/") {
        if matches!(place.rsplit(|&byte| byte == b'/').next(), Some(b"" | b"." | b"..")) {
            return invalid(
                "The shm:// path must name a file and not a folder, as in shm:///run/myapp/limits",
            );
        }
        return path(&place, "The shm:// path").map(PathOrName::Path);
    }
    let name = place.strip_suffix(b"/").unwrap_or(&place);
    if !is_name(name, MAX_NAME_BYTES) {
        return invalid(format!(
            "shm:// needs a name of up to {MAX_NAME_BYTES} letters, digits, dots, dashes and underscores, as in \
             shm://myapp, or an absolute path, as in shm:///run/myapp/limits"
        ));
    }
    Ok(PathOrName::Name(String::from_utf8_lossy(name).into_owned()))
}

/// Without doubled or trailing slashes, so that equal paths are spelt alike.
pub fn path(bytes: &[u8], what: &str) -> Result<PathBuf> {
    if bytes.iter().any(u8::is_ascii_control) {
        return invalid(format!("{what} holds a control character"));
    }
    Ok(std::path::Path::new(OsStr::from_bytes(bytes)).components().collect())
}

fn is_name(text: &[u8], max_bytes: usize) -> bool {
    (1..=max_bytes).contains(&text.len())
        && text[0] != b'.'
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte))
}

fn number<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

pub fn decode(text: &[u8]) -> Vec<u8> {
    percent_decode(text).collect()
}

/// What stands before the first `mark`, and what after.
pub fn split(text: &[u8], mark: u8) -> (&[u8], &[u8]) {
    text.iter().position(|&byte| byte == mark).map_or((text, b""), |at| (&text[..at], &text[at + 1..]))
}
