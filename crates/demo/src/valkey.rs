//! The flags for replicas.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::Args;
use mcp_sansio_valkey::{Credentials, Valkey};

use crate::Failure;

#[derive(Clone, Debug, Args)]
pub(crate) struct ValkeyOptions {
    /// Join other replicas through Valkey or Redis, as in redis://:password@host:6379 or rediss://.
    #[arg(long, value_name = "URL", env = "MCP_VALKEY_URL", hide_env_values = true)]
    valkey: Option<String>,
    /// What the names of these replicas' keys and channels start with.
    #[arg(long, value_name = "PREFIX", default_value = "mcp-sansio")]
    valkey_prefix: String,
    /// A file with Valkey's password. It is read again for each connection, as the next two are.
    #[arg(long, value_name = "FILE", requires = "valkey")]
    valkey_password_file: Option<PathBuf>,
    /// A client certificate for Valkey, in PEM.
    #[arg(long, value_name = "FILE", requires = "valkey", requires = "valkey_key")]
    valkey_cert: Option<PathBuf>,
    /// The key of that certificate, in PEM.
    #[arg(long, value_name = "FILE", requires = "valkey_cert")]
    valkey_key: Option<PathBuf>,
}

impl ValkeyOptions {
    pub(crate) fn backend(&self) -> Result<Option<Valkey>, Failure> {
        let Some(url) = &self.valkey else {
            return Ok(None);
        };
        // A wrong path stops the server from starting.
        drop(self.credentials()?);
        let options = self.clone();
        let valkey = Valkey::new(url)?.prefix(&self.valkey_prefix);
        Ok(Some(valkey.credentials(move || options.credentials())))
    }

    fn credentials(&self) -> io::Result<Credentials> {
        let mut credentials = Credentials::new();
        if let Some(path) = &self.valkey_password_file {
            credentials = credentials.password(read(path)?.trim_end_matches(['\r', '\n']));
        }
        if let (Some(chain), Some(key)) = (&self.valkey_cert, &self.valkey_key) {
            credentials = credentials.certificate(read(chain)?, read(key)?);
        }
        Ok(credentials)
    }
}

fn read(path: &Path) -> io::Result<String> {
    fs::read_to_string(path)
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}
