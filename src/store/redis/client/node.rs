//! One server: its address, and the connection to it once that is open and logged in.

use std::sync::Arc;
use std::{io, slice};

use redis::{Cmd, FromRedisValue, Value};
use rustls::ClientConnection;
use rustls::pki_types::ServerName;

use super::connection::Connection;
use super::pipeline::{Pipeline, exchange};
use super::refusal::{Refusal, no_database};
use super::reply;
use super::resolver::Resolver;
use super::socket::Socket;
use super::tls::{self, TlsConfig};
use crate::dsn::{Address, Login, Servers};
use crate::error::{Error, RedisOutage, Result};
use crate::time::{Micros, uptime};

/// What opening a connection to any of a store's nodes takes.
pub struct Dialer {
    pub servers: Arc<Servers>,
    /// Kept while it works, since the system's authorities take long to read. The files that options name
    /// are read for each connection, so that renewing them needs no restart.
    pub tls: Option<TlsConfig>,
}

pub struct Node {
    pub address: Address,
    /// It is taken out while replies are due, so that not even a panic leaves one for a later call.
    pub connection: Option<Box<Connection>>,
    /// 0 if it never has.
    pub failed_at: Micros,
    pub refuses_time: bool,
    /// Its last failure was that it closed the connection.
    has_hung_up: bool,
    is_sentinel: bool,
    resolver: Resolver,
}

impl Node {
    pub fn new(address: Address, is_sentinel: bool) -> Self {
        Self {
            address,
            connection: None,
            failed_at: 0,
            refuses_time: false,
            has_hung_up: false,
            is_sentinel,
            resolver: Resolver::default(),
        }
    }

    /// Whether a command can be sent now. A connection unused since `changed_at` is not trusted.
    pub fn is_open(&mut self, now: Micros, changed_at: Micros) -> bool {
        match &self.connection {
            Some(connection) if connection.idle_since < changed_at => self.close(),
            Some(connection) if !connection.is_usable(now) => self.connection = None,
            _ => {}
        }
        self.connection.is_some()
    }

    /// The next connection looks the name up again, since it may have moved to another server.
    pub fn close(&mut self) {
        self.connection = None;
        self.resolver.trusted = false;
    }

    pub fn open(&mut self, dialer: &mut Dialer, until: Micros) -> Result<()> {
        if self.is_open(uptime(), 0) {
            return Ok(());
        }
        let config = match (dialer.tls.take(), &dialer.servers.tls) {
            (None, Some(settings)) => Some(tls::load(settings)?),
            (config, _) => config,
        };
        let connection = self.dial(&dialer.servers, config.as_ref(), until);
        let has_files = dialer.servers.tls.as_ref().is_some_and(|tls| tls.ca.is_some() || tls.cert.is_some());
        let was_refused = connection.as_ref().is_err_and(|error| tls::advice(error).is_some());
        dialer.tls = config.filter(|_| !has_files && !was_refused);
        self.connection = Some(Box::new(connection.map_err(|error| self.fail(&error))?));
        self.log_in(&dialer.servers, until).inspect_err(|_| self.connection = None)?;
        self.has_hung_up = false;
        Ok(())
    }

    fn dial(&mut self, servers: &Servers, tls: Option<&TlsConfig>, until: Micros) -> io::Result<Connection> {
        let start = |socket, session| Connection::new(socket, session, servers.timeout, until);
        let (host, port) = match &self.address {
            Address::Unix(path) => return start(Socket::unix(path, until)?, None),
            Address::Tcp { host, port } => (host, *port),
        };
        let addresses = self.resolver.addresses(host, port, until)?;
        let connect = |name: &str| {
            let session = tls.map(|config| {
                let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
                ClientConnection::new(config.clone(), name).map_err(io::Error::other)
            });
            start(Socket::tcp(addresses, until)?, session.transpose()?)
        };
        if let Some(name) = servers.tls.as_ref().and_then(|tls| tls.name.as_ref()) {
            return connect(name);
        }
        // Sentinel and Cluster announce bare addresses, while certificates often hold only the DSN's name.
        match (connect(host), &servers.addresses[0]) {
            (Err(error), Address::Tcp { host: named, .. })
                if tls::is_wrong_name(&error) && !servers.addresses.contains(&self.address) =>
            {
                connect(named).map_err(|_| error)
            }
            (outcome, _) => outcome,
        }
    }

    fn log_in(&mut self, servers: &Servers, until: Micros) -> Result<()> {
        let (Login { username, password }, database) =
            if self.is_sentinel { (&servers.sentinel_login, 0) } else { (&servers.login, servers.database) };
        if username.is_some() || password.is_some() {
            let mut login = redis::cmd("AUTH");
            login.arg(username.as_ref().map(|name| &name.0[..]));
            login.arg(password.as_ref().map_or(&[][..], |password| &password.0));
            let unknown = |at: &Address| {
                Error::Configuration(format!(
                    "Redis at {at} refused the login: it closes the connection, as a proxy that takes no username does"
                ))
            };
            match self.ask_to_set_up(&login, until, unknown)? {
                Value::Okay => {}
                Value::ServerError(error) => return Err(Refusal::of_login(&error, &self.address)),
                _ => return Err(self.fail(&reply::garbage())),
            }
        }
        if database == 0 {
            return Ok(());
        }
        let unknown = |at: &Address| no_database(at, database, "it closes the connection on SELECT");
        match self.ask_to_set_up(redis::cmd("SELECT").arg(database), until, unknown)? {
            Value::Okay => Ok(()),
            Value::ServerError(error) => Err(Refusal::of_select(&error, &self.address, database)),
            _ => Err(self.fail(&reply::garbage())),
        }
    }

    /// twemproxy closes the connection on a command that it does not know. So does a server that is going
    /// down or is full, but not twice in a row with an answer in between.
    fn ask_to_set_up(
        &mut self,
        command: &Cmd,
        until: Micros,
        unknown: impl FnOnce(&Address) -> Error,
    ) -> Result<Value> {
        let is_suspect = self.has_hung_up
            && match self.ask(&redis::cmd("PING"), until)? {
                Value::ServerError(error) => error.code() == "NOAUTH",
                _ => true,
            };
        self.ask(command, until)
            .map_err(|error| if is_suspect && self.has_hung_up { unknown(&self.address) } else { error })
    }

    /// The reply, even if it is an error. The node must be open.
    pub fn ask(&mut self, command: &Cmd, until: Micros) -> Result<Value> {
        let mut pipeline = Pipeline::new(0, self.connection.take().expect("the node is open"));
        pipeline.queue(command);
        exchange(slice::from_mut(&mut pipeline), uptime(), until);
        pipeline.outcome.expect("the exchange has ended").map_err(|error| self.fail(&error))?;
        self.connection = Some(pipeline.connection);
        Ok(pipeline.replies.remove(0))
    }

    pub fn query<T: FromRedisValue>(&mut self, command: &Cmd, until: Micros) -> Result<T> {
        match self.ask(command, until)? {
            Value::ServerError(it) => Err(Refusal::of(&it, &self.address).into_error(&it, &self.address)),
            reply => T::from_redis_value(reply).map_err(|_| self.fail(&reply::garbage())),
        }
    }

    /// Drops the connection, on which a late reply could reach the wrong call.
    pub fn fail(&mut self, error: &io::Error) -> Error {
        self.close();
        self.failed_at = uptime();
        self.has_hung_up =
            matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset);
        let (address, cause) = (self.address.to_string().into(), error.to_string().into());
        match tls::advice(error) {
            Some(advice) => {
                Error::Configuration(format!("TLS with Redis at {address} failed: {cause}; {advice}"))
            }
            None => RedisOutage::Connection { address, cause }.into(),
        }
    }
}
