//! The certificate with which the server speaks TLS: the site's, or one that it makes and keeps in the database.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use dandori_model::Pin;
use dandori_store::Store;
use dandori_trust::{pin_of, provider};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Encryption {
    /// With its own certificate, unless only this machine can reach it.
    WhereNeeded,
    /// With its own certificate.
    Always,
    /// PEM files. The first holds the chain, the server's own certificate first.
    Site {
        certificate: PathBuf,
        key: PathBuf,
    },
    Never,
}

#[derive(Clone)]
pub struct Certificate {
    pub config: Arc<ServerConfig>,
    pub pin: Pin,
    /// Other machines can check it against an authority, and so follow its renewals.
    pub is_sites: bool,
    /// The first host name in it that is no wildcard.
    pub name: Option<String>,
}

impl Encryption {
    pub(crate) fn certificate(&self, store: &mut Store, is_reachable: bool) -> Result<Option<Certificate>> {
        let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        match self {
            Self::Never => Ok(None),
            Self::WhereNeeded if !is_reachable => Ok(None),
            Self::Site { certificate, key } => {
                let names = [certificate, key].map(|path| path.display().to_string());
                load((&read(certificate)?, &names[0]), (&read(key)?, &names[1]), true).map(Some)
            }
            Self::WhereNeeded | Self::Always => {
                let pem = own(store)?;
                let pem = (pem.as_bytes(), "the database's table `certificate`");
                let advice = "restore a backup, or empty that table and give every agent a new --join";
                load(pem, pem, false).map(Some).map_err(|error| anyhow!("{error:#}; {advice}"))
            }
        }
    }
}

/// The cluster's key and certificate, which are made at first need.
pub fn own(store: &mut Store) -> Result<String> {
    if let Some(pem) = store.certificate()? {
        return Ok(pem);
    }
    let made = rcgen::generate_simple_self_signed(["dandori".into()]).context("cannot make a certificate")?;
    let pem = made.signing_key.serialize_pem() + &made.cert.pem();
    store.set_certificate(&pem)?;
    store.commit()?;
    Ok(pem)
}

/// Text in PEM form, and where it is from.
type Pem<'a> = (&'a [u8], &'a str);

fn load((chain, chain_file): Pem<'_>, (key, key_file): Pem<'_>, is_sites: bool) -> Result<Certificate> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(!chain.is_empty(), "{chain_file} holds no certificate in PEM form");
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| anyhow!("{key_file} holds no private key in PEM form, without a passphrase"))?;
    let own = webpki::EndEntityCert::try_from(&chain[0])
        .map_err(|error| anyhow!("the first certificate in {chain_file} cannot be used: {error}"))?;
    let pin = pin_of(&chain[0])?;
    let name = own.valid_dns_names().find(|name| !name.starts_with('*')).map(String::from);

    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let config = builder.with_no_client_auth().with_single_cert(chain, key).with_context(|| {
        format!("the key in {key_file} does not go with the first certificate in {chain_file}")
    })?;
    Ok(Certificate { config: Arc::new(config), pin, is_sites, name })
}
