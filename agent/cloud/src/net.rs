//! What the broker, database and HTTP clients have in common.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::files::read_text;

/// A runtime that works on the thread that drives it.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Whether `host` is this machine, so that plain text never crosses a network.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// The wait before retry number `attempt`, from 0: it doubles from `first` to `longest`, with jitter.
pub fn backoff(attempt: u64, first: Duration, longest: Duration) -> Duration {
    first.saturating_mul(1 << attempt.min(20)).min(longest).mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[expect(deprecated, reason = "the other provider needs more than a C compiler to build")]
fn ring() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Names the cryptography for the clients that build their own TLS settings.
pub fn use_ring() {
    // It fails only when a provider is already in place.
    let _ = ring().install_default();
}

/// Trusts `ca`, or else the system's roots. `identity` is a certificate file and its key file.
pub fn tls(ca: Option<&Path>, identity: Option<(&Path, &Path)>) -> anyhow::Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match ca {
        Some(file) => certificates(file)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let provider = Arc::new(ring());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let Some((certificate, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    let secret = PrivateKeyDer::from_pem_slice(read_text(key)?.as_bytes()).with_context(|| {
        format!("cannot read a key from {}\nfix: name an unencrypted PEM key", key.display())
    })?;
    builder.with_client_auth_cert(certificates(certificate)?, secret).with_context(|| {
        let (certificate, key) = (certificate.display(), key.display());
        format!("cannot use {certificate} with {key}\nfix: name the key of that certificate")
    })
}

fn certificates(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let fault =
        || format!("cannot read a certificate from {}\nfix: name a PEM file", file.display());
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(read_text(file)?.as_bytes()).collect();
    let found = found.with_context(fault)?;
    ensure!(!found.is_empty(), fault());
    Ok(found)
}

/// A client for one HTTP server. It follows no redirect, so a token goes nowhere else.
pub fn http_client(url: &url::Url, flag: &str) -> anyhow::Result<reqwest::Client> {
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "cannot use {flag}\nfix: start it with https:// or http://"
    );
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls(None, None)?)
        .redirect(reqwest::redirect::Policy::none());
    let is_local = url.host_str().is_some_and(is_loopback);
    Ok(if is_local { builder.no_proxy() } else { builder }.build()?)
}

/// An HTTP failure without its URL, which may hold a secret.
pub fn http_failure(error: reqwest::Error) -> anyhow::Error {
    error.without_url().into()
}
