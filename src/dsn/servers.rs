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
    pub username: Option<Secret>,
    pub password: Option<Secret>,
    pub sentinel_password: Option<Secret>,
    pub tls: Option<TlsFiles>,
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

#[derive(Debug, Default, Clone, PartialEq, Eq, Hash)]
pub struct TlsFiles {
    /// Trusted in place of the system's authorities.
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    /// Without it, the key is in `cert`.
    pub key: Option<PathBuf>,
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
        let (mut username, mut password) = split(url.credentials, b':');
        // A lone word is the password, as for redis-cli, unless the password is given elsewhere.
        if !url.credentials.contains(&b':') && options.get("password").is_none() {
            (username, password) = (b"", username);
        }
        let secret = |option, in_url: &[u8]| {
            let bytes = options.get(option).map_or_else(|| decode(in_url), <[u8]>::to_vec);
            (!bytes.is_empty()).then_some(Secret(bytes))
        };

        let database = options.get("db").map_or(Ok(url.database), |text| database(text.trim_ascii()))?;
        if database != 0 && url.topology == Topology::Cluster {
            return invalid("A Redis Cluster has only database 0; keep applications apart with \"prefix\"");
        }

        let files = TlsFiles {
            ca: options.path("tls_ca")?,
            cert: options.path("tls_cert")?,
            key: options.path("tls_key")?,
        };
        if !url.tls && files != TlsFiles::default() {
            return invalid("The tls_ options need a scheme with TLS, such as rediss://");
        }
        if files.key.is_some() && files.cert.is_none() {
            return invalid("The option \"tls_key\" needs \"tls_cert\"");
        }

        Ok(Self {
            topology: url.topology,
            addresses: url.addresses,
            database,
            username: secret("username", username),
            password: secret("password", password),
            sentinel_password: secret("sentinel_password", b""),
            tls: url.tls.then_some(files),
            timeout,
            connect_timeout,
        })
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
            (Topology::Cluster, _) => format!("{scheme}+cluster://{addresses}"),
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
