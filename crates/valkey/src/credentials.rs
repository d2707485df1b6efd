//! What a connection proves itself with.

use std::fmt;

use redis::{Client, ConnectionInfo, RedisResult};

/// What one connection proves itself with. Whatever is not set here comes from the URL.
#[derive(Clone, Default)]
#[must_use]
pub struct Credentials {
    user: Option<String>,
    password: Option<String>,
    #[cfg(feature = "tls")]
    certificate: Option<redis::ClientTlsConfig>,
}

impl Credentials {
    /// Nothing but what the URL has.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the ACL user.
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.user = Some(user.into());
        self
    }

    /// Sets the password, or the token that a managed server takes for one.
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.password = Some(password.into());
        self
    }

    /// Sets a client certificate and its private key, both in PEM. The URL must be one for TLS.
    #[cfg(feature = "tls")]
    pub fn certificate(mut self, chain: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        self.certificate =
            Some(redis::ClientTlsConfig { client_cert: chain.into(), client_key: key.into() });
        self
    }

    pub(crate) fn client(self, info: ConnectionInfo) -> RedisResult<Client> {
        let mut settings = info.redis_settings().clone();
        if let Some(user) = self.user {
            settings = settings.set_username(user);
        }
        if let Some(password) = self.password {
            settings = settings.set_password(password);
        }
        let info = info.set_redis_settings(settings);
        #[cfg(feature = "tls")]
        if let client_tls @ Some(_) = self.certificate {
            return Client::build_with_tls(
                info,
                redis::TlsCertificates { client_tls, root_cert: None },
            );
        }
        Client::open(info)
    }
}

/// Shows no secret.
impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("user", &self.user).finish_non_exhaustive()
    }
}
