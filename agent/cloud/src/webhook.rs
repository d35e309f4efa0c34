//! Posts packets, alerts and site incidents to another system.

use std::time::Duration;

use url::Url;

use crate::net;

const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Webhook {
    client: reqwest::Client,
    url: Url,
    token: Option<String>,
}

impl Webhook {
    pub fn new(url: &Url, token: Option<String>) -> anyhow::Result<Self> {
        Ok(Self { client: net::http_client(url, "--webhook")?, url: url.clone(), token })
    }

    /// One attempt. Every attempt at the same `body` has the same `key`.
    pub async fn post(&self, key: &str, body: String) -> anyhow::Result<()> {
        let mut request = self.client.post(self.url.clone()).timeout(TIMEOUT).body(body);
        request = request.header("content-type", "application/json").header("idempotency-key", key);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let status = request.send().await.map_err(net::http_failure)?.status();
        anyhow::ensure!(status.is_success(), "it answered {status}");
        Ok(())
    }
}
