//! A private temporary directory that is removed even if this process is killed.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::process::Guardian;

/// A server that is being killed at the same moment may still add a file, which fails the first attempt.
const REMOVE: &str = r#"rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _guardian: Guardian,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix("doorbuster-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .context("cannot create a temporary directory")?;
        let guardian = Guardian::spawn(REMOVE, &[directory.path()])?;
        Ok(Self { path: directory.keep(), _guardian: guardian })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file in the directory and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path.join(name);
        std::fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}
