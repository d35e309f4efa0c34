//! Certificates.

use std::iter::successors;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rooivalk_contracts::Timestamp;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};
use x509_parser::asn1_rs::{Any, FromDer};
use x509_parser::certificate::Validity;

use super::Broker;
use super::broker::read;
use crate::Fault;

const EXPIRY_WARNING: Duration = Duration::from_secs(30 * 86_400);

fn pem(path: &Path) -> Result<Vec<u8>, Fault> {
    let bytes = read(path)?;
    Ok(bytes.trim_prefix("\u{feff}".as_bytes()).to_vec())
}

pub(super) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Fault> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem(path)?).collect();
    found.ok().filter(|all| !all.is_empty()).ok_or_else(|| {
        Fault::new(
            format!("{} holds no whole certificate", path.display()),
            "name a PEM file, with a line -----BEGIN CERTIFICATE-----",
        )
    })
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, Fault> {
    PrivateKeyDer::from_pem_slice(&pem(path)?).map_err(|_| {
        Fault::new(
            format!("{} holds no private key that can be read", path.display()),
            "name a PEM file with no passphrase, with a line -----BEGIN PRIVATE KEY-----",
        )
    })
}

#[expect(deprecated, reason = "the other provider needs more than a C compiler to cross-build")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// A client's certificate chain, with the key that fits it.
pub(super) fn identity(cert_file: &Path, key_file: &Path) -> Result<CertifiedKey, Fault> {
    let paired =
        CertifiedKey::from_der(certificates(cert_file)?, private_key(key_file)?, &provider());
    paired.map_err(|error| {
        let (cert_file, key_file) = (cert_file.display(), key_file.display());
        Fault::new(
            format!("cannot use {cert_file} with the key in {key_file}: {error}"),
            "use an X.509 version 3 certificate, and the key that it was issued for",
        )
    })
}

/// When a certificate runs out. Only its validity is parsed, which keeps a whole X.509 parser out of the binary.
pub fn expiry(certificate: &CertificateDer<'_>) -> Option<Timestamp> {
    let (_, whole) = Any::from_der(certificate).ok()?;
    let (_, signed) = Any::from_der(whole.data).ok()?;
    // Before it come a version, which may be left out, a serial number, an algorithm and the issuer.
    let fields = successors(Some(signed.data), |rest| Some(Any::from_der(rest).ok()?.0));
    let (_, validity) = fields.take(5).find_map(|field| Validity::from_der(field).ok())?;
    Some(Timestamp::from_micros(validity.not_after.timestamp().saturating_mul(1_000_000)))
}

impl Broker {
    /// The TLS settings, from the files as they are now.
    pub fn tls_config(&self) -> Result<ClientConfig, Fault> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca_file {
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        if roots.is_empty() {
            let fix = "set `ca_file` to the broker's CA, or install the package ca-certificates";
            return Err(Fault::new("there is no CA certificate to trust", fix));
        }
        let builder = ClientConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| {
                Fault::new(format!("cannot set up TLS: {error}"), "reinstall the agent")
            })?
            .with_root_certificates(roots);
        let Some((cert_file, key_file)) = self.cert_file.as_ref().zip(self.key_file.as_ref())
        else {
            return Ok(builder.with_no_client_auth());
        };
        let identity = SingleCertAndKey::from(identity(cert_file, key_file)?);
        Ok(builder.with_client_cert_resolver(Arc::new(identity)))
    }

    /// A warning for the client's chain and for the CA file, if it expires within 30 days of `now`.
    pub fn expiry_warnings(&self, now: Timestamp) -> Vec<Fault> {
        // A chain needs all its certificates, and a CA file any one.
        let files = [(&self.cert_file, true), (&self.ca_file, false)];
        let warning = |(path, needs_all): (&Option<std::path::PathBuf>, bool)| {
            let all = certificates(path.as_ref()?).ok()?;
            let ends = all.iter().filter_map(expiry);
            let end = if needs_all { ends.min() } else { ends.max() }?;
            let verb = if end < now { "expired" } else { "expires" };
            let what = format!("the certificate in {} {verb} at {end}", path.as_ref()?.display());
            (end < now + EXPIRY_WARNING)
                .then(|| Fault::new(what, "replace the file; no restart is needed"))
        };
        files.into_iter().filter_map(warning).collect()
    }
}
