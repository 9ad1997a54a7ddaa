//! TLS for the HTTP client, with the certificates that this machine trusts.
//!
//! The client's own TLS refuses a server's certificate if that is marked as an authority, even if it is trusted itself.
//! `openssl req -x509` makes just such a certificate, and curl and the AWS tools take it. So [`Verifier`] does too.

use crate::model::path::{Escaped, escaped};
use crate::model::remote_error::RemoteError;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, OtherError, RootCertStore,
    SignatureScheme, StreamOwned,
};
use std::fmt;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

/// Makes each connection to an `https://` URL a secure one.
#[derive(Debug)]
pub struct TlsConnector {
    /// Files of authorities to trust, besides those of the system.
    bundles: Vec<PathBuf>,
    /// It is made on first use, since reading the authorities takes longer than a request.
    config: OnceLock<Result<Arc<ClientConfig>, RemoteError>>,
}

impl TlsConnector {
    pub fn new(bundles: Vec<PathBuf>) -> TlsConnector {
        TlsConnector { bundles, config: OnceLock::new() }
    }

    fn new_config(&self) -> Result<Arc<ClientConfig>, RemoteError> {
        let mut trusted = rustls_native_certs::load_native_certs().certs;
        // The library passes over that file if it is missing.
        let missing =
            std::env::var_os("SSL_CERT_FILE").map(PathBuf::from).filter(|file| !file.exists() && trusted.is_empty());
        for bundle in self.bundles.iter().chain(&missing) {
            let loaded = rustls_native_certs::load_certs_from_paths(Some(bundle), None).certs;
            if loaded.is_empty() {
                return Err(RemoteError::BadSetting(format!("no certificate can be read from {}", escaped(bundle))));
            }
            trusted.extend(loaded);
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let provider = Arc::new(aws_lc_rs::default_provider());
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        let usual = usual.map_err(|_| RemoteError::BadCertificate("this machine trusts no authority at all".into()))?;
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| explain(&error))?.dangerous();
        Ok(builder.with_custom_certificate_verifier(Arc::new(Verifier { usual, trusted })).with_no_client_auth().into())
    }
}

impl<Plain: Transport> Connector<Plain> for TlsConnector {
    type Out = Either<Plain, TlsTransport>;

    fn connect(&self, details: &ConnectionDetails, plain: Option<Plain>) -> Result<Option<Self::Out>, ureq::Error> {
        let plain = match plain {
            Some(plain) if details.needs_tls() => plain,
            other => return Ok(other.map(Either::A)),
        };
        let config = self.config.get_or_init(|| self.new_config()).clone().map_err(io::Error::from)?;
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(|_| ureq::Error::HostNotFound)?;
        let mut connection = ClientConnection::new(config, name).map_err(io::Error::other)?;
        let mut socket = TransportAdapter::new(plain.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        connection.complete_io(&mut socket)?;
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Either::B(TlsTransport { buffers, stream: StreamOwned::new(connection, socket) })))
    }
}

pub struct TlsTransport {
    buffers: LazyBuffers,
    stream: StreamOwned<ClientConnection, TransportAdapter>,
}

impl fmt::Debug for TlsTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TlsTransport")
    }
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, len: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        self.stream.write_all(&self.buffers.output()[..len])?;
        Ok(self.stream.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        let count = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

/// The `usual` checks, which also pass an authority's certificate that is among the `trusted` ones itself.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        revocation: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verdict = self.usual.verify_server_cert(certificate, chain, name, revocation, now);
        let Err(rustls::Error::InvalidCertificate(CertificateError::Other(OtherError(cause)))) = &verdict else {
            return verdict;
        };
        // The library comes to this complaint only after it has found the dates to be good.
        if !matches!(cause.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) {
            return verdict;
        }
        if !self.trusted.contains(certificate) {
            return Err(CertificateError::UnknownIssuer.into());
        }
        verify_server_name(&certificate.try_into()?, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

pub fn explain(error: &rustls::Error) -> RemoteError {
    use CertificateError::{Expired, ExpiredContext, UnknownIssuer};
    match error {
        rustls::Error::InvalidCertificate(cause) => RemoteError::BadCertificate(match cause {
            UnknownIssuer => "no authority that this machine trusts has issued it".into(),
            Expired | ExpiredContext { .. } => "it has expired".into(),
            other => Escaped(other.to_string().as_bytes()).to_string(),
        }),
        rustls::Error::DecryptError => RemoteError::Failing("its bytes are damaged on the way".into()),
        _ => RemoteError::Unusable(format!("no TLS connection can be made: {error}")),
    }
}
