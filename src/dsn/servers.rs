//! Where a Redis store is, and how to log in to it.

use std::fmt;
use std::path::PathBuf;

use super::invalid;
use super::location::{RedisUrl, database, decode, split};
use super::options::Options;
use crate::error::Result;
use crate::time::Micros;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Servers {
    pub topology: Topology,
    /// The server, the sentinels or the cluster's seeds, in the order given. Never empty.
    pub addresses: Vec<Address>,
    pub database: u32,
    pub login: Login,
    pub sentinel_login: Login,
    pub tls: Option<Box<Tls>>,
    pub timeout: Micros,
    pub connect_timeout: Micros,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Topology {
    Single,
    Sentinel { master: String },
    Cluster,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Address {
    /// An IPv6 host has no brackets.
    Tcp {
        host: String,
        port: u16,
    },
    Unix(PathBuf),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Login {
    pub username: Option<Secret>,
    pub password: Option<Secret>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Tls {
    pub verify: Verify,
    /// What the server's certificate must list, in place of its host.
    pub name: Option<String>,
    /// A file or a folder, trusted in place of the system's authorities and PHP's.
    pub ca: Option<PathBuf>,
    /// The files and folders that PHP's own settings trust.
    pub php_authorities: Vec<PathBuf>,
    pub cert: Option<PathBuf>,
    /// Without it, the key is in `cert`.
    pub key: Option<PathBuf>,
}

/// How much of a server's certificate is checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Verify {
    Everything,
    /// Who signed it, but not whom it is for.
    Authority,
    Nothing,
}

/// Bytes that `Debug` does not show.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret(pub Vec<u8>);

impl Servers {
    pub(super) fn new(
        url: RedisUrl,
        options: &Options,
        timeout: Micros,
        connect_timeout: Micros,
    ) -> Result<Self> {
        match (&url.topology, url.addresses.len()) {
            (_, 0) => return invalid("The DSN names no host; for a socket write unix:///path/to/redis.sock"),
            (Topology::Single, 2..) => {
                return invalid(
                    "The DSN names several hosts, which needs redis+sentinel:// or redis+cluster://",
                );
            }
            _ => {}
        }
        let (mut username, mut password) = split(url.credentials, b':');
        // A lone word is the password, as for redis-cli, unless the password is given elsewhere.
        if !url.credentials.contains(&b':') && options.get("password").is_none() {
            (username, password) = (b"", username);
        }
        let secret = |option, in_url: &[u8]| {
            let bytes = options.get(option).map_or_else(|| decode(in_url), <[u8]>::to_vec);
            (!bytes.is_empty()).then_some(Secret(bytes))
        };

        let tls = Tls {
            verify: options.tls_verify()?,
            name: options.text("tls_name"),
            ca: options.path("tls_ca")?,
            php_authorities: Vec::new(),
            cert: options.path("tls_cert")?,
            key: options.path("tls_key")?,
        };
        if !url.tls && (tls.ca.is_some() || tls.cert.is_some() || tls.key.is_some() || tls.name.is_some()) {
            return invalid("The tls_ options need a scheme with TLS, such as rediss://");
        }
        if tls.key.is_some() && tls.cert.is_none() {
            return invalid("The option \"tls_key\" needs \"tls_cert\"");
        }

        Ok(Self {
            topology: url.topology,
            addresses: url.addresses,
            database: options.get("db").map_or(Ok(url.database), |text| database(text.trim_ascii()))?,
            login: Login { username: secret("username", username), password: secret("password", password) },
            sentinel_login: Login {
                username: secret("sentinel_username", b""),
                password: secret("sentinel_password", b""),
            },
            tls: url.tls.then(|| Box::new(tls)),
            timeout,
            connect_timeout,
        })
    }

    /// What stays the same when a password rotates.
    pub fn without_passwords(&self) -> Self {
        let mut servers = self.clone();
        (servers.login.password, servers.sentinel_login.password) = (None, None);
        servers
    }

    /// Names the store, as a DSN without credentials that is the same for every spelling.
    pub fn identity(&self) -> String {
        let mut addresses: Vec<String> = self.addresses.iter().map(Address::to_string).collect();
        addresses.sort();
        addresses.dedup();
        let (addresses, database) = (addresses.join(","), self.database);
        let scheme = if self.tls.is_some() { "rediss" } else { "redis" };
        match (&self.topology, &self.addresses[0]) {
            (Topology::Single, Address::Unix(_)) => format!("unix://{addresses}?db={database}"),
            (Topology::Single, _) => format!("{scheme}://{addresses}/{database}"),
            (Topology::Sentinel { master }, _) => {
                format!("{scheme}+sentinel://{addresses}/{master}/{database}")
            }
            (Topology::Cluster, _) if database == 0 => format!("{scheme}+cluster://{addresses}"),
            (Topology::Cluster, _) => format!("{scheme}+cluster://{addresses}/{database}"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(out, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(out, "{host}:{port}"),
            Self::Unix(path) => write!(out, "{}", path.display()),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("(hidden)")
    }
}
