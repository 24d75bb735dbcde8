//! A real `doorbuster serve` process, set up the way an operator would: by variables and a settings file.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Port, Process, Scratch};

const PREFIX: &str = "DOORBUSTER_";

#[derive(Clone, Debug, Default)]
pub struct Settings {
    variables: BTreeMap<String, String>,
    role: Option<String>,
    file: Option<String>,
}

impl Settings {
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `section.key`.
    pub fn set(self, key: &str, value: impl ToString) -> Self {
        self.env(&variable(key), value)
    }

    pub fn unset(mut self, key: &str) -> Self {
        self.variables.remove(&variable(key));
        self
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.variables.get(&variable(key)).map(String::as_str)
    }

    /// Sets any other environment variable.
    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn role(self, role: &str) -> Self {
        Self { role: Some(role.to_owned()), ..self }
    }

    pub fn role_name(&self) -> &str {
        self.role.as_deref().unwrap_or("all")
    }

    /// The TOML of a settings file, for what variables cannot express.
    pub fn file(self, toml: impl Into<String>) -> Self {
        Self { file: Some(toml.into()), ..self }
    }

    /// A command with these variables and none of the caller's own settings, which may point at a real deployment.
    pub fn command(&self, executable: impl AsRef<Path>) -> Command {
        let mut command = Command::new(executable.as_ref());
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with(PREFIX)) {
            command.env_remove(name);
        }
        command.envs(&self.variables);
        command
    }
}

fn variable(key: &str) -> String {
    format!("{PREFIX}{}", key.replace('.', "__").to_uppercase())
}

#[derive(Debug)]
pub struct Replica {
    // Fields drop in order: the process goes before its ports and files.
    process: Process,
    address: SocketAddr,
    admin_address: SocketAddr,
    _ports: Vec<Port>,
    _scratch: Scratch,
}

impl Replica {
    /// Starts a replica and waits until it is ready.
    pub async fn start(executable: impl AsRef<Path>, settings: &Settings) -> Result<Self> {
        let replica = Self::spawn(executable, settings)?;
        replica.await_ready().await?;
        Ok(replica)
    }

    /// Starts a replica, on free ports unless the settings name others.
    pub fn spawn(executable: impl AsRef<Path>, settings: &Settings) -> Result<Self> {
        let scratch = Scratch::new()?;
        let mut command = settings.command(executable);
        command.args(["serve", "--role", settings.role_name()]);
        if let Some(toml) = &settings.file {
            command.arg("--config").arg(scratch.write("settings.toml", toml)?);
        }
        let mut ports = Vec::new();
        let mut listen = |key: &str| -> Result<SocketAddr> {
            if let Some(address) = settings.get(key) {
                return address.parse().with_context(|| format!("{key} is not an address and a port"));
            }
            let address = ports.push_mut(Port::claim()?).address();
            command.env(variable(key), address.to_string());
            Ok(address)
        };
        let (address, admin_address) = (listen("http.listen")?, listen("http.admin_listen")?);
        let process = Process::spawn(command, scratch.path().join("log"))?;
        Ok(Self { process, address, admin_address, _ports: ports, _scratch: scratch })
    }

    pub async fn await_ready(&self) -> Result<()> {
        let ask = || async {
            let mut stream = TcpStream::connect(self.admin_address).await?;
            stream.write_all(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").await?;
            let mut status = [0; 12];
            stream.read_exact(&mut status).await?;
            std::io::Result::Ok(&status == b"HTTP/1.1 200")
        };
        let is_ready = || async { matches!(tokio::time::timeout(Duration::from_secs(5), ask()).await, Ok(Ok(true))) };
        self.process.await_ready(is_ready).await
    }

    /// Kills the replica if it runs, and starts it on the same ports.
    pub async fn restart(&self) -> Result<()> {
        self.process.respawn()?;
        self.await_ready().await
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn admin_address(&self) -> SocketAddr {
        self.admin_address
    }

    /// The public port's URL, with no slash at the end.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn admin_url(&self) -> String {
        format!("http://{}", self.admin_address)
    }

    pub fn process(&self) -> &Process {
        &self.process
    }
}
