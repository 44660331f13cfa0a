//! A server's OAuth tokens, in `.toolmend/logins/`, which no grant opens.

use std::path::PathBuf;

use anyhow::Result;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialRefreshGuard, CredentialStore, OAuthClientConfig,
    StoredCredentials,
};
use serde::{Deserialize, Serialize};
use toolmend_core::digest;
use toolmend_runtime::disk::{self, FileLock};
use toolmend_runtime::{Toolbox, http};
use toolmend_sandbox::NETWORK_VARIABLES;

#[derive(Clone)]
pub struct Tokens {
    toolbox: Toolbox,
    address: Url,
    /// By name and address, so that an edited entry sends them nowhere else.
    path: PathBuf,
    /// Of a sign-in that is under way. rmcp does not store it.
    client_secret: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    credentials: StoredCredentials,
    client_secret: Option<String>,
}

fn store_error(error: impl std::fmt::Display) -> AuthError {
    AuthError::CredentialStoreError(format!("{error:#}"))
}

impl Tokens {
    pub fn of(toolbox: &Toolbox, name: &str, address: &Url) -> Self {
        let file = format!("{:.32}.json", digest([name, address.as_str()]));
        let path = toolbox.data("logins").join(file);
        Self { toolbox: toolbox.clone(), address: address.clone(), path, client_secret: None }
    }

    pub fn with_client_secret(self, client_secret: Option<String>) -> Self {
        Self { client_secret, ..self }
    }

    pub fn exist(&self) -> bool {
        self.read().is_some()
    }

    pub fn forget(&self) -> Result<()> {
        disk::remove(&self.path)
    }

    fn read(&self) -> Option<Saved> {
        serde_json::from_slice(&std::fs::read(&self.path).ok()?).ok()
    }

    /// One that knows no token yet.
    pub async fn manager(&self) -> Result<AuthorizationManager> {
        // The server that signs in may use TLS where this one does not.
        let mut secure = self.address.clone();
        let _ = secure.set_scheme("https");
        let client =
            http::client_for(&secure, &self.toolbox.config().variables(NETWORK_VARIABLES))?;
        let client = client.timeout(std::time::Duration::from_secs(30)).build()?;
        let mut manager =
            AuthorizationManager::new_allowing_private_addresses(self.address.clone()).await?;
        manager.with_client(client)?;
        Ok(manager)
    }

    /// One that hands out the stored token, and refreshes it.
    pub async fn signed_in(&self) -> Result<AuthorizationManager> {
        let (mut manager, saved) = (self.manager().await?, self.read());
        let secret = saved.as_ref().and_then(|saved| saved.client_secret.clone());
        manager.set_credential_store(self.clone().with_client_secret(secret.clone()));
        if let (true, Some(saved), Some(secret)) =
            (manager.initialize_from_store().await?, saved, secret)
        {
            let client = OAuthClientConfig::new(saved.credentials.client_id, self.address.as_str());
            manager.configure_client(client.with_client_secret(secret))?;
        }
        Ok(manager)
    }
}

#[async_trait::async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map(|saved| saved.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let saved = Saved { credentials, client_secret: self.client_secret.clone() };
        self.toolbox.keep_data_folder().map_err(store_error)?;
        let bytes = serde_json::to_vec(&saved).map_err(store_error)?;
        disk::write_atomically(&self.path, &bytes, 0o600).map_err(store_error)
    }

    /// rmcp asks for this when the server seems to have another issuer, as it does while its
    /// metadata is down. They are withheld from that one, and kept.
    async fn clear(&self) -> Result<(), AuthError> {
        Err(AuthError::AuthorizationRequired)
    }

    /// A refresh token may work only once, and several processes share it.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let lock = FileLock::acquire(&self.path.with_extension("lock")).await;
        Ok(Some(CredentialRefreshGuard::new(lock.map_err(store_error)?)))
    }
}
