//! Installs missing servers: into the user's cache with a conda-family tool, else with Homebrew or apt.
//!
//! Every command is shown before it runs. On a terminal, one that changes the system runs only after a yes.
//! No installer enables or starts a system service.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use super::servers::{Store, requirements};

/// The user's cache directory for this program.
pub(super) struct Cache(PathBuf);

impl Cache {
    pub(super) fn locate() -> Option<Self> {
        let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        Some(Self(named.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("doorbuster")))
    }

    /// Each store has a conda environment of its own, so that either can be added later.
    pub(super) fn prefix(&self, store: Store) -> PathBuf {
        self.0.join(match store {
            Store::Redis => "valkey",
            Store::Mysql => "mysql",
        })
    }

    /// Held until the file is dropped.
    pub(super) fn lock(&self) -> Result<File> {
        let lock = fs::create_dir_all(&self.0).and_then(|()| File::create(self.0.join("install.lock")));
        let lock = lock.with_context(|| format!("cannot write in {}; set XDG_CACHE_HOME", self.0.display()))?;
        lock.lock()?;
        Ok(lock)
    }
}

#[derive(Clone, Copy)]
enum Installer {
    Conda(&'static str),
    Homebrew,
    Apt,
}

impl Installer {
    const BEST_FIRST: [Self; 5] =
        [Self::Conda("micromamba"), Self::Conda("mamba"), Self::Conda("conda"), Self::Homebrew, Self::Apt];

    fn tool(self) -> &'static str {
        match self {
            Self::Conda(tool) => tool,
            Self::Homebrew => "brew",
            Self::Apt => "apt-get",
        }
    }

    fn packages(self, stores: &[Store]) -> Vec<&'static str> {
        let of = |store: &Store| -> &[&str] {
            match (self, store) {
                (Self::Conda(_), Store::Redis) => &["valkey-server"],
                (Self::Conda(_), Store::Mysql) => &["mysql-server=8.4"],
                (Self::Homebrew, Store::Redis) => &["valkey"],
                (Self::Homebrew, Store::Mysql) => &["mariadb"],
                // The executables alone: `redis-server` and `mariadb-server` would enable and start system services.
                (Self::Apt, Store::Redis) => &["redis-tools"],
                (Self::Apt, Store::Mysql) => &["mariadb-server-core", "mariadb-client-core"],
            }
        };
        stores.iter().flat_map(of).copied().collect()
    }

    fn commands(self, missing: &[Store], cache: &Cache) -> Vec<Command> {
        let command = |parts: &[&[&str]]| {
            let words = parts.concat();
            let mut command = Command::new(words[0]);
            command.args(&words[1..]);
            command
        };
        match self {
            Self::Conda(tool) => {
                let create = [tool, "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"];
                let environment = |store: &Store| {
                    let mut command = command(&[&create, &self.packages(&[*store]), &["--prefix"]]);
                    command.arg(cache.prefix(*store));
                    command
                };
                missing.iter().map(environment).collect()
            }
            Self::Homebrew => vec![command(&[&["brew", "install"], &self.packages(missing)])],
            Self::Apt => {
                let apt: &[&str] = match (nix::unistd::geteuid().is_root(), on_terminal()) {
                    (true, _) => &["apt-get"],
                    (false, true) => &["sudo", "apt-get"],
                    (false, false) => &["sudo", "--non-interactive", "apt-get"],
                };
                let install = ["install", "--yes", "--no-install-recommends"];
                vec![command(&[apt, &["update"]]), command(&[apt, &install, &self.packages(missing)])]
            }
        }
    }

    fn run(self, missing: &[Store], cache: &Cache) -> Result<()> {
        let commands = self.commands(missing, cache);
        say("To install what is missing:\n");
        for command in &commands {
            let arguments: Vec<_> = command.get_args().map(|argument| argument.to_string_lossy()).collect();
            say(&format!("    {} {}\n", command.get_program().display(), arguments.join(" ")));
        }
        let changes_the_system = !matches!(self, Self::Conda(_));
        ensure!(!changes_the_system || !on_terminal() || agrees()?, "declined");
        for mut command in commands {
            // Standard output belongs to the caller, who may be printing JSON.
            let status = command.stdout(io::stderr()).status();
            let status = status.with_context(|| format!("cannot run {}", command.get_program().display()))?;
            ensure!(status.success(), "{status}");
        }
        Ok(())
    }
}

/// Tries each installer on the machine until one succeeds.
pub(super) fn install(missing: &[Store], cache: &Cache) -> Result<()> {
    say(&format!("This machine lacks a server that Doorbuster needs: {}.\n", requirements(missing)));
    for installer in Installer::BEST_FIRST.into_iter().filter(|installer| which::which(installer.tool()).is_ok()) {
        match installer.run(missing, cache) {
            Ok(()) => return Ok(()),
            Err(error) => say(&format!("Not installed with {}: {error:#}.\n", installer.tool())),
        }
    }
    bail!("could not install the servers. {}", advice(missing))
}

pub(super) fn advice(missing: &[Store]) -> String {
    let packages = |installer: Installer| installer.packages(missing).join(" ");
    format!(
        "Doorbuster needs {}. Do one of these, then try again:\n    \
         Debian, Ubuntu:  sudo apt-get install {}\n    \
         macOS:           brew install {}\n    \
         without root:    put micromamba, mamba or conda on PATH, and Doorbuster installs {} into your cache",
        requirements(missing),
        packages(Installer::Apt),
        packages(Installer::Homebrew),
        packages(Installer::Conda("conda")),
    )
}

fn on_terminal() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

fn agrees() -> Result<bool> {
    say("Run this now? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Not `eprint!`, which the test harness would hide while we wait for an answer.
fn say(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The dependencies and maintainer scripts of these packages set up no service, but recommended packages might.
    #[test]
    fn apt_installs_only_packages_without_a_service() {
        let commands = Installer::Apt.commands(&[Store::Redis, Store::Mysql], &Cache(PathBuf::new()));
        let arguments: Vec<_> = commands[1].get_args().skip_while(|argument| *argument != "install").collect();
        let expected = "install --yes --no-install-recommends redis-tools mariadb-server-core mariadb-client-core";
        assert_eq!(arguments, expected.split(' ').collect::<Vec<_>>());
    }
}
