//! The settings that Symfony, Laravel, Predis and phpredis take in a DSN's query, turned into ours.

use super::location::{REDIS_PORT, RedisUrl, address, decode, master_name, socket};
use super::options::{Options, switch};
use super::{Topology, invalid};
use crate::error::Result;
use crate::error::hint::hint;

const MASTER: [&str; 3] = ["redis_sentinel", "sentinel_master", "sentinel"];
const CLUSTER: [&str; 2] = ["redis_cluster", "cluster"];
const DATABASE: [&str; 2] = ["dbindex", "database"];
/// Each holds PHP's SSL context options, as in `ssl[cafile]` and `context[stream][cafile]`.
const CONTEXTS: [&str; 3] = ["ssl", "stream", "context"];
const OTHERS: [&str; 5] = ["host", "auth", "scheme", "tls", "ssl_cert_reqs"];
/// These tune another client, and say nothing of where the server is or how to log in.
const IGNORED: [&str; 33] = [
    "alias",
    "async_connect",
    "backoff_algorithm",
    "backoff_base",
    "backoff_cap",
    "cache",
    "class",
    "client_info",
    "cluster_command_timeout",
    "cluster_relay_context",
    "compression",
    "compression_level",
    "conn_uid",
    "failover",
    "iterable_multibulk",
    "lazy",
    "max_retries",
    "name",
    "pack_ignore_numbers",
    "persistent",
    "persistent_id",
    "protocol",
    "read_timeout",
    "read_write_timeout",
    "relay_cluster_context",
    "relay_context",
    "retry_interval",
    "role",
    "scan",
    "serializer",
    "tcp_keepalive",
    "tcp_nodelay",
    "weight",
];
const CONTEXT_OPTIONS: [(&str, &str); 5] = [
    ("cafile", "tls_ca"),
    ("capath", "tls_ca"),
    ("local_cert", "tls_cert"),
    ("local_pk", "tls_key"),
    ("peer_name", "tls_name"),
];
const CONTEXT_SWITCHES: [&str; 3] = ["verify_peer", "verify_peer_name", "allow_self_signed"];
const CONTEXT_IGNORED: [&str; 8] = [
    "capture_peer_cert",
    "capture_peer_cert_chain",
    "ciphers",
    "crypto_method",
    "disable_compression",
    "security_level",
    "SNI_enabled",
    "verify_depth",
];

pub fn names() -> impl Iterator<Item = &'static str> + Clone {
    [&MASTER[..], &CLUSTER, &DATABASE, &CONTEXTS, &OTHERS, &IGNORED].into_iter().flatten().copied()
}

/// One pair of a query, such as `ssl[cafile]=/ca.pem`.
pub struct Setting {
    name: &'static str,
    /// What stands between its outer brackets.
    index: Option<String>,
    value: Vec<u8>,
}

impl Setting {
    /// None unless the name is another client's. Both parts are still encoded.
    pub fn parse(name: &[u8], value: &[u8]) -> Option<Self> {
        let full_name = String::from_utf8(decode(name)).ok()?;
        let (name, index) = match full_name.split_once('[') {
            Some((name, rest)) => (name, Some(rest.strip_suffix(']')?.to_owned())),
            None => (&full_name[..], None),
        };
        // Those clients read a query as a form, in which a plus is a space.
        let value: Vec<u8> = value.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
        Some(Self { name: names().find(|&known| known == name)?, index, value: decode(&value) })
    }

    pub fn is_password(&self) -> bool {
        self.name == "auth"
    }

    fn is_on(&self) -> Result<bool> {
        let refusal = || invalid(format!("A switch under \"{}\" in the DSN must be 1 or 0", self.name));
        switch(&self.value).or(self.value.is_empty().then_some(false)).map_or_else(refusal, Ok)
    }
}

/// Completes the URL and the options. An option under our own name wins.
pub fn translate(url: &mut RedisUrl, options: &mut Options) -> Result<()> {
    let settings = std::mem::take(&mut options.foreign);
    let (hosts_in_url, mut login, mut context) = (url.addresses.len(), Vec::new(), Vec::new());
    for setting in &settings {
        match (setting.name, setting.index.as_deref(), &setting.value[..]) {
            (name, ..) if IGNORED.contains(&name) => {}
            ("host", Some(host), _) => {
                let host = host.split("][").next().unwrap_or_default();
                let path = host.strip_suffix(':').map(str::as_bytes);
                url.addresses.push(path.map_or_else(|| address(host.as_bytes(), REDIS_PORT), socket)?);
            }
            (_, None, b"") => {}
            ("auth", Some("0" | "user"), value) => login.insert(0, value),
            ("auth", None | Some("" | "1" | "pass"), value) => login.push(value),
            (name, Some(index), _) if CONTEXTS.contains(&name) => {
                context.push((index.rsplit('[').next().unwrap_or_default(), setting));
            }
            (name, None, value) if DATABASE.contains(&name) => options.default("db", value),
            (name, None, value) if MASTER.contains(&name) => {
                choose(url, Topology::Sentinel { master: master_name(value.to_vec())? })?;
            }
            (name, None, _) if CLUSTER.contains(&name) => {
                if setting.is_on()? {
                    choose(url, Topology::Cluster)?;
                }
            }
            ("tls" | "ssl", None, _) => url.tls |= setting.is_on()?,
            ("scheme", None, b"tls" | b"ssl" | b"rediss") => url.tls = true,
            ("scheme", None, b"tcp" | b"redis" | b"unix") => {}
            ("ssl_cert_reqs", None, b"none" | b"CERT_NONE") => options.default("tls_verify", b"false"),
            ("ssl_cert_reqs", None, b"required" | b"CERT_REQUIRED") => {}
            (name, ..) => return invalid(format!("The DSN's \"{name}\" is not in a form that is known")),
        }
    }
    if url.topology == Topology::Single && hosts_in_url < 2 {
        // Symfony spreads its keys over such servers. Ours go to one, whatever order a host lists them in.
        url.addresses.sort();
        url.addresses.truncate(1);
    }
    log_in(url, options, &login)?;
    if url.tls { verify(options, &context) } else { Ok(()) }
}

fn choose(url: &mut RedisUrl, topology: Topology) -> Result<()> {
    if url.topology != Topology::Single && url.topology != topology {
        return invalid("The DSN names two masters, or both Sentinel and Cluster");
    }
    url.topology = topology;
    Ok(())
}

/// With Sentinel, `auth` is for the sentinels, and for the master too unless the URL has its login.
fn log_in(url: &RedisUrl, options: &mut Options, login: &[&[u8]]) -> Result<()> {
    let (username, password) = match *login {
        [] => return Ok(()),
        [password] => (&b""[..], password),
        [username, password] => (username, password),
        _ => return invalid("The DSN's \"auth\" must be a password, or auth[]=user&auth[]=password"),
    };
    let is_sentinel = matches!(url.topology, Topology::Sentinel { .. });
    if is_sentinel {
        options.default("sentinel_username", username);
        options.default("sentinel_password", password);
    }
    if !is_sentinel || url.credentials.is_empty() {
        // A lone word before the @ would otherwise be taken for the user.
        let is_lone_word = !url.credentials.is_empty() && !url.credentials.contains(&b':');
        options.default("username", if username.is_empty() && is_lone_word { b"default" } else { username });
        options.default("password", password);
    }
    Ok(())
}

fn verify(options: &mut Options, context: &[(&str, &Setting)]) -> Result<()> {
    let (mut checks_authority, mut checks_name) = (true, true);
    for &(name, setting) in context {
        match name {
            "verify_peer" => checks_authority &= setting.is_on()?,
            // Anyone can sign a certificate of their own.
            "allow_self_signed" => checks_authority &= !setting.is_on()?,
            "verify_peer_name" => checks_name = setting.is_on()?,
            "passphrase" => return invalid("A key with a passphrase cannot be read; give it unencrypted"),
            "peer_fingerprint" => return invalid("A fingerprint cannot be checked; give \"tls_ca\" instead"),
            _ if CONTEXT_IGNORED.contains(&name) => {}
            _ if let Some((_, ours)) = CONTEXT_OPTIONS.iter().find(|(theirs, _)| *theirs == name) => {
                options.default(ours, &setting.value);
            }
            _ => {
                let known = CONTEXT_OPTIONS.iter().map(|(theirs, _)| *theirs).chain(CONTEXT_SWITCHES);
                return invalid(format!("The DSN has an unknown SSL context option; {}", hint(name, known)));
            }
        }
    }
    match (checks_authority, checks_name) {
        (false, _) => options.default("tls_verify", b"false"),
        (true, false) => options.default("tls_verify", b"ca"),
        (true, true) => {}
    }
    Ok(())
}
