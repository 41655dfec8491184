//! TLS settings, and which TLS failures are mistakes in them.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{AlertDescription, CertificateError, ClientConfig, RootCertStore};

use crate::dsn::TlsFiles;
use crate::error::{Error, Result};

pub type TlsConfig = Arc<ClientConfig>;

pub fn load(files: &TlsFiles) -> Result<TlsConfig> {
    let mut roots = RootCertStore::empty();
    match &files.ca {
        Some(path) => {
            for authority in certificates(path, "tls_ca")? {
                roots.add(authority).map_err(|error| unusable("tls_ca", error))?;
            }
        }
        None => _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    }
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and quick to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .with_root_certificates(roots);
    let Some(cert) = &files.cert else { return Ok(Arc::new(builder.with_no_client_auth())) };
    let chain = certificates(cert, "tls_cert")?;
    let key = PrivateKeyDer::from_pem_file(files.key.as_ref().unwrap_or(cert));
    let key = key.map_err(|error| unusable("tls_key", error))?;
    builder.with_client_auth_cert(chain, key).map(Arc::new).map_err(|error| unusable("tls_cert", error))
}

fn certificates(path: &Path, option: &str) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<std::result::Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unusable(option, "it holds no certificate in PEM form")),
        other => other.map_err(|error| unusable(option, error)),
    }
}

fn unusable(option: &str, cause: impl Display) -> Error {
    Error::Configuration(format!("The file for \"{option}\" cannot be used: {cause}"))
}

/// What to mend, if the error is a certificate that one side refused.
pub fn advice(error: &io::Error) -> Option<&'static str> {
    use AlertDescription::*;
    match cause(error)? {
        rustls::Error::InvalidCertificate(_) => Some("check its certificate, the DSN's host and \"tls_ca\""),
        rustls::Error::AlertReceived(
            CertificateRequired
            | BadCertificate
            | UnsupportedCertificate
            | CertificateRevoked
            | CertificateExpired
            | CertificateUnknown
            | UnknownCA
            | HandshakeFailure
            | DecryptError
            | AccessDenied,
        ) => Some("it wants a client certificate that it trusts, in \"tls_cert\" and \"tls_key\""),
        _ => None,
    }
}

pub fn is_wrong_name(error: &io::Error) -> bool {
    let Some(rustls::Error::InvalidCertificate(fault)) = cause(error) else { return false };
    matches!(fault, CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. })
}

fn cause(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}
