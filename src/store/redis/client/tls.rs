//! TLS settings, and which TLS failures are mistakes in them.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};

use crate::dsn::{Tls, Verify};
use crate::error::{Error, Result};

pub type TlsConfig = Arc<ClientConfig>;
type Checked<T> = std::result::Result<T, rustls::Error>;

pub fn load(tls: &Tls) -> Result<TlsConfig> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and quick to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions");
    let roots = (tls.verify != Verify::Nothing).then(|| authorities(tls)).transpose()?;
    let builder = match roots {
        Some(roots) if tls.verify == Verify::Everything => builder.with_root_certificates(roots),
        roots => {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyName { roots, algorithms }))
        }
    };
    let Some(cert) = &tls.cert else { return Ok(Arc::new(builder.with_no_client_auth())) };
    let chain = certificates(cert, "tls_cert")?;
    let key = PrivateKeyDer::from_pem_file(tls.key.as_ref().unwrap_or(cert));
    let key = key.map_err(|error| unusable("tls_key", error))?;
    builder.with_client_auth_cert(chain, key).map(Arc::new).map_err(|error| unusable("tls_cert", error))
}

fn authorities(tls: &Tls) -> Result<RootCertStore> {
    let all_in =
        |path: &Path| load_certs_from_paths(path.is_file().then_some(path), path.is_dir().then_some(path));
    let mut roots = RootCertStore::empty();
    match &tls.ca {
        Some(folder) if folder.is_dir() => _ = roots.add_parsable_certificates(all_in(folder).certs),
        Some(file) => {
            for authority in certificates(file, "tls_ca")? {
                roots.add(authority).map_err(|error| unusable("tls_ca", error))?;
            }
        }
        None => {
            let of_php = tls.php_authorities.iter().flat_map(|path| all_in(path).certs);
            roots.add_parsable_certificates(of_php.chain(load_native_certs().certs));
        }
    }
    Ok(roots)
}

/// Takes a certificate for any name. Without `roots` it takes any certificate, even one that it cannot parse.
#[derive(Debug)]
struct AnyName {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer,
        chain: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        if let Some(roots) = &self.roots {
            verify_server_cert_signed_by_trust_anchor(
                &cert.try_into()?,
                roots,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        match self.roots {
            Some(_) => verify_tls12_signature(message, cert, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        match self.roots {
            Some(_) => verify_tls13_signature(message, cert, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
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
        rustls::Error::InvalidCertificate(_) => {
            Some("check its certificate, the DSN's host and \"tls_ca\", or see \"tls_verify\"")
        }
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
