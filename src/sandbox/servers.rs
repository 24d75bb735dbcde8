//! Finds a Redis and a MySQL server that are new enough, and has them installed if there are none.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use anyhow::{Context, Result, bail};

use super::install::{self, Cache};

/// Names the directories, written as in `PATH`, that alone are searched. It chooses between builds on one machine.
const CHOICE: &str = "DOORBUSTER_SERVERS";

/// Where apt, RPM and Homebrew put servers that an ordinary user's `PATH` may not reach.
const SYSTEM_DIRECTORIES: [&str; 5] = ["/usr/bin", "/usr/sbin", "/usr/libexec", "/usr/local/bin", "/opt/homebrew/bin"];

/// Debian's `redis-tools` has the server's executable under this name. Redis chooses what to run by `argv[0]`.
const REDIS_MULTI_CALL_NAME: &str = "redis-check-rdb";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Store {
    Redis,
    Mysql,
}

impl Store {
    const ALL: [Self; 2] = [Self::Redis, Self::Mysql];

    fn file_names(self) -> &'static [&'static str] {
        match self {
            Self::Redis => &["valkey-server", "redis-server", REDIS_MULTI_CALL_NAME],
            Self::Mysql => &["mariadbd", "mysqld"],
        }
    }

    pub(super) fn requirement(self) -> &'static str {
        match self {
            Self::Redis => "Redis 7.0 or later, or Valkey",
            Self::Mysql => "MySQL 8.0 or later, or MariaDB 10.6 or later",
        }
    }

    fn find(self, directories: &[PathBuf]) -> Option<Program> {
        let paths = directories.iter().flat_map(|directory| self.file_names().iter().map(|name| directory.join(name)));
        paths.filter(|path| path.is_file()).find_map(|path| self.inspect(&path))
    }

    fn inspect(self, path: &Path) -> Option<Program> {
        let banner = create_server_command(path).arg("--version").output().ok()?.stdout;
        let (name, version) = self.read_banner(&String::from_utf8_lossy(&banner))?;
        Some(Program { path: std::path::absolute(path).ok()?, name, version })
    }

    /// The product and version in the output of `--version`, unless it is too old.
    fn read_banner(self, banner: &str) -> Option<(&'static str, String)> {
        let (name, marker, oldest) = match self {
            Self::Redis if banner.starts_with("Redis") => ("Redis", " v=", (7, 0)),
            Self::Redis => ("Valkey", " v=", (7, 0)),
            Self::Mysql if banner.contains("MariaDB") => ("MariaDB", " Ver ", (10, 6)),
            Self::Mysql => ("MySQL", " Ver ", (8, 0)),
        };
        let version = banner.split_once(marker)?.1.split(|c: char| c != '.' && !c.is_ascii_digit()).next()?;
        let mut numbers = version.split('.').map(|number| number.parse::<u32>().ok());
        ((numbers.next()??, numbers.next()??) >= oldest).then(|| (name, version.to_owned()))
    }
}

/// A server's executable.
#[derive(Clone, Debug)]
pub struct Program {
    pub path: PathBuf,
    /// `Redis`, `Valkey`, `MySQL` or `MariaDB`.
    pub name: &'static str,
    pub version: String,
}

impl Program {
    pub fn create_command(&self) -> Command {
        create_server_command(&self.path)
    }
}

fn create_server_command(path: &Path) -> Command {
    let mut command = Command::new(path);
    if path.ends_with(REDIS_MULTI_CALL_NAME) {
        command.arg0("redis-server");
    }
    command
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}

#[derive(Clone, Debug)]
pub struct Servers {
    pub redis: Program,
    pub mysql: Program,
}

impl Servers {
    /// Blocks while it installs, and may ask a question on the terminal.
    pub fn find_or_install() -> Result<Self> {
        if let Some(choice) = env::var_os(CHOICE).filter(|choice| !choice.is_empty()) {
            let found = Self::find(&env::split_paths(&choice).collect::<Vec<_>>());
            return found.or_else(|missing| {
                bail!("{CHOICE} is {}, which lacks a server: {}", choice.display(), requirements(&missing))
            });
        }
        if let Ok(servers) = Self::find(&usual_directories()) {
            return Ok(servers);
        }
        // Test processes that start together take turns; the later ones find what the first installed.
        let cache = Cache::locate().context("cannot install the servers: neither HOME nor XDG_CACHE_HOME is set")?;
        let _turn = cache.lock()?;
        if let Err(missing) = Self::find(&usual_directories()) {
            install::install(&missing, &cache)?;
        }
        Self::find(&usual_directories())
            .or_else(|missing| bail!("what was installed is too old or does not run. {}", install::advice(&missing)))
    }

    fn find(directories: &[PathBuf]) -> Result<Self, Vec<Store>> {
        match Store::ALL.map(|store| store.find(directories).ok_or(store)) {
            [Ok(redis), Ok(mysql)] => Ok(Self { redis, mysql }),
            found => Err(found.into_iter().filter_map(Result::err).collect()),
        }
    }
}

impl fmt::Display for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} and {}", self.redis, self.mysql)
    }
}

pub(super) fn requirements(stores: &[Store]) -> String {
    stores.iter().map(|store| store.requirement()).collect::<Vec<_>>().join("; and ")
}

fn usual_directories() -> Vec<PathBuf> {
    let mut directories: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    directories.extend(SYSTEM_DIRECTORIES.map(PathBuf::from));
    directories
        .extend(Cache::locate().iter().flat_map(|cache| Store::ALL.map(|store| cache.prefix(store).join("bin"))));
    directories
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn banners_name_the_product_and_old_versions_are_passed_over() {
        let read = |store: Store, banner| store.read_banner(banner).map(|(name, version)| format!("{name} {version}"));
        assert_eq!(read(Store::Redis, "Redis server v=7.0.15 sha=00000000:0").unwrap(), "Redis 7.0.15");
        assert_eq!(read(Store::Redis, "Valkey server v=9.1.0 sha=30d80890:0").unwrap(), "Valkey 9.1.0");
        assert_eq!(read(Store::Mysql, "mysqld  Ver 10.11.19-MariaDB-0+deb12u1 for x").unwrap(), "MariaDB 10.11.19");
        assert_eq!(read(Store::Mysql, "/bin/mysqld  Ver 8.4.2 for Linux on x86_64").unwrap(), "MySQL 8.4.2");
        assert_eq!(read(Store::Redis, "Redis server v=6.0.16 sha=00000000:0"), None);
        assert_eq!(read(Store::Mysql, "mysqld  Ver 10.3.39-MariaDB for x"), None);
        assert_eq!(read(Store::Mysql, "mysqld  Ver 5.7.44 for Linux"), None);
        assert_eq!(read(Store::Mysql, ""), None);
    }
}
