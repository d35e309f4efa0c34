//! Where evidence is kept: a folder, S3 or Azure Blob Storage.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use rooivalk_contracts::Name;
use rooivalk_contracts::link::Digest;
use url::Url;

/// Evidence as the node compressed it, at `<site_id>/<sha256>.zst`.
#[derive(Clone)]
pub struct BlobStore(Arc<dyn ObjectStore>);

impl BlobStore {
    /// A folder on this machine.
    pub fn folder(dir: &Path) -> anyhow::Result<Self> {
        crate::settings::create_private_dir(dir)?;
        Ok(Self(Arc::new(LocalFileSystem::new_with_prefix(dir)?.with_fsync(true))))
    }

    /// A folder, or a bucket whose endpoint and keys are in the `AWS_` or `AZURE_` variables.
    pub fn at(place: &str) -> anyhow::Result<Self> {
        const FORM: &str =
            "cannot use --blobs\nfix: give a folder, s3://BUCKET/PREFIX or az://CONTAINER/PREFIX";
        if !place.contains("://") {
            return Self::folder(Path::new(place));
        }
        crate::net::use_ring();
        let url = Url::parse(place).context(FORM)?;
        // The job that writes a blob has its own, much longer, retries.
        let retry_timeout = Duration::from_secs(10);
        let retry = RetryConfig { max_retries: 2, retry_timeout, ..RetryConfig::default() };
        let bucket: Arc<dyn ObjectStore> = match url.scheme() {
            "s3" => Arc::new(
                AmazonS3Builder::from_env()
                    .with_url(place)
                    .with_retry(retry)
                    .build()
                    .context("cannot use --blobs\nfix: check the AWS_ variables")?,
            ),
            "az" => Arc::new(
                MicrosoftAzureBuilder::from_env()
                    .with_url(place)
                    .with_retry(retry)
                    .build()
                    .context("cannot use --blobs\nfix: check the AZURE_ variables")?,
            ),
            _ => bail!(FORM),
        };
        let prefix = object_store::path::Path::from_url_path(url.path()).context(FORM)?;
        Ok(Self(Arc::new(PrefixStore::new(bucket, prefix))))
    }

    /// Returns once the bytes are durable.
    pub async fn put(&self, site: &Name, digest: &Digest, packed: Bytes) -> anyhow::Result<()> {
        self.0.put(&location(site, digest), packed.into()).await?;
        Ok(())
    }

    /// The compressed bytes.
    pub async fn get(&self, site: &Name, digest: &Digest) -> anyhow::Result<Bytes> {
        Ok(self.0.get(&location(site, digest)).await?.bytes().await?)
    }
}

fn location(site: &Name, digest: &Digest) -> object_store::path::Path {
    format!("{site}/{digest}.zst").into()
}
