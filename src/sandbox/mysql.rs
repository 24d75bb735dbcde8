//! One private MySQL or MariaDB server, with the settings that the project recommends.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::{PATIENCE, Port, Process, Program, Scratch, Servers, Tls};

const RECOMMENDED: &str = include_str!("../../config/mysql.cnf");
const USER: &str = "sandbox";
const DATABASE: &str = "doorbuster";

#[derive(Clone, Debug, Default)]
pub struct MysqlOptions {
    /// Lines of the `[mysqld]` section, which override the recommended ones.
    pub config: Vec<String>,
    pub tls: Option<Tls>,
}

#[derive(Debug)]
pub struct Mysql {
    // Fields drop in order: the process goes before its port and files.
    process: Process,
    port: Port,
    password: String,
    scratch: Scratch,
}

impl Mysql {
    pub async fn start(servers: &Servers) -> Result<Self> {
        Self::start_with(servers, MysqlOptions::default()).await
    }

    pub async fn start_with(servers: &Servers, options: MysqlOptions) -> Result<Self> {
        let (scratch, port) = (Scratch::new()?, Port::claim()?);
        initialize(&servers.mysql, &scratch).await?;

        // Other users of the machine can reach the port, and this account can write files as us.
        let password = hex::encode(rand::random::<[u8; 16]>());
        let account = format!(
            "SET sql_log_bin = 0;\n\
             CREATE USER IF NOT EXISTS '{USER}'@'127.0.0.1' IDENTIFIED BY '{password}';\n\
             GRANT ALL ON *.* TO '{USER}'@'127.0.0.1' WITH GRANT OPTION;\n\
             CREATE DATABASE IF NOT EXISTS {DATABASE};\n"
        );
        let mut lines = vec![
            RECOMMENDED.to_owned(),
            "[mysqld]\nbind-address = 127.0.0.1\nloose-mysqlx = OFF".into(),
            // Relative to the data directory: a socket's path may have only about 100 bytes.
            "socket = mysql.sock".into(),
            format!("port = {}", port.number()),
            format!("init-file = {:?}", scratch.write("account.sql", account)?),
        ];
        if let Some(Tls { ca_file, cert_file, key_file }) = &options.tls {
            lines.push(format!("ssl-ca = {ca_file:?}\nssl-cert = {cert_file:?}\nssl-key = {key_file:?}"));
        }
        lines.extend(options.config);

        let mut command = Command::new(&servers.mysql.path);
        command.arg(flag("--defaults-file=", &scratch.write("mysql.cnf", lines.join("\n") + "\n")?));
        confine(&mut command, &scratch);
        let process = Process::spawn(command, scratch.path().join("log"))?;
        let mysql = Self { process, port, password, scratch };
        mysql.await_ready().await?;
        Ok(mysql)
    }

    /// The server listens early, but greets only once it has run its init file.
    async fn await_ready(&self) -> Result<()> {
        let greeting = || async { TcpStream::connect(self.port.address()).await?.read_u8().await };
        let greets = || async { matches!(tokio::time::timeout(Duration::from_secs(1), greeting()).await, Ok(Ok(_))) };
        self.process.await_ready(greets).await
    }

    /// The value for `mysql.url`: an empty database, and an account with every privilege.
    pub fn url(&self) -> String {
        self.url_for(DATABASE)
    }

    /// The same account on another database, which the caller creates.
    pub fn url_for(&self, database: &str) -> String {
        format!("mysql://{USER}:{}@{}/{database}", self.password, self.port.address())
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The option file, which the next [`Mysql::restart`] reads again.
    pub fn get_config_path(&self) -> PathBuf {
        self.scratch.path().join("mysql.cnf")
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    /// Kills the server if it runs, and starts it on the same port with the same data.
    pub async fn restart(&self) -> Result<()> {
        self.process.respawn()?;
        self.await_ready().await
    }
}

/// Creates the system tables. On both servers `root` can then log in only through the socket in our private directory.
async fn initialize(program: &Program, scratch: &Scratch) -> Result<()> {
    let mut command;
    if program.name == "MariaDB" {
        // Debian keeps the server in sbin and its installer in bin.
        let prefix = program.path.canonicalize()?.ancestors().nth(2).map(Path::to_owned).unwrap_or_default();
        let places = ["bin", "scripts"].map(|directory| prefix.join(directory).join("mariadb-install-db"));
        let installer = places.iter().find(|path| path.is_file());
        command = Command::new(installer.with_context(|| format!("{program} lacks {}", places[0].display()))?);
        command.args(["--no-defaults", "--skip-test-db", "--skip-name-resolve", "--force"]);
        command.arg(flag("--basedir=", &prefix));
    } else {
        command = Command::new(&program.path);
        command.args(["--no-defaults", "--initialize-insecure"]);
    }
    confine(&mut command, scratch);
    let process = Process::spawn(command, scratch.path().join("initialize.log"))?;
    let status = process.wait(PATIENCE).await?;
    ensure!(status.success(), "{program} could not create its data directory ({status}):\n{}", process.log_tail());
    Ok(())
}

fn confine(command: &mut Command, scratch: &Scratch) {
    // At its start a server deletes the temporary tables in its tmpdir, another server's too.
    command.arg(flag("--datadir=", &scratch.path().join("data"))).arg(flag("--tmpdir=", scratch.path()));
    command.current_dir(scratch.path());
    if nix::unistd::geteuid().is_root() {
        command.arg("--user=root");
    }
}

fn flag(name: &str, path: &Path) -> OsString {
    [name.as_ref(), path.as_os_str()].into_iter().collect()
}
