//! A child process that cannot outlive this one, with its output kept in a file.

use std::fs::File;
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use super::{PATIENCE, POLL, until};

const TAIL_LINES: usize = 30;

/// A shell that runs a script once its pipe from this process closes: on drop, or when the kernel closes it for us.
/// That covers kill -9, which no destructor or signal handler does.
#[derive(Debug)]
pub(super) struct Guardian(Child);

impl Guardian {
    pub(super) fn spawn(script: &str, arguments: &[&Path]) -> Result<Self> {
        // An orphaned group with a frozen member gets SIGHUP. In a group of its own, the shell also misses Ctrl-C.
        let script = format!("trap '' HUP INT TERM; read -r _; {script}");
        let shell = Command::new("/bin/sh")
            .args(["-c", &script, "doorbuster-guardian"])
            .args(arguments)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Ok(Self(shell.context("cannot start /bin/sh")?))
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.0.wait();
    }
}

/// One run of a program. It joins its guardian's process group, so the guardian kills it and its children without
/// naming a process id that might have been reused.
#[derive(Debug)]
struct Run {
    child: Child,
    _guardian: Guardian,
}

impl Run {
    fn start(command: &mut Command) -> Result<Self> {
        let guardian = Guardian::spawn("kill -s KILL 0", &[])?;
        let child = command.process_group(guardian.0.id().cast_signed()).spawn();
        let child = child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { child, _guardian: guardian })
    }

    fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.kill();
    }
}

#[derive(Debug)]
pub struct Process {
    name: String,
    command: Mutex<Command>,
    run: Mutex<Run>,
    log: PathBuf,
}

impl Process {
    /// Starts the command with both outputs appended to the file `log`.
    pub fn spawn(mut command: Command, log: impl Into<PathBuf>) -> Result<Self> {
        let log = log.into();
        let file = File::options().create(true).append(true).open(&log);
        let file = file.with_context(|| format!("cannot open {}", log.display()))?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let run = Run::start(&mut command)?;
        let name = command.get_program().display().to_string();
        Ok(Self { name, command: Mutex::new(command), run: Mutex::new(run), log })
    }

    /// Kills the process if it still runs, and starts the same command again.
    pub fn respawn(&self) -> Result<()> {
        let mut run = self.run.lock();
        run.kill();
        *run = Run::start(&mut self.command.lock())?;
        Ok(())
    }

    pub fn pid(&self) -> u32 {
        self.run.lock().child.id()
    }

    pub fn is_running(&self) -> bool {
        self.status().is_none()
    }

    fn status(&self) -> Option<ExitStatus> {
        self.run.lock().child.try_wait().ok().flatten()
    }

    /// Does nothing once the process has ended.
    pub fn signal(&self, signal: Signal) {
        let mut run = self.run.lock();
        // The id is ours until the child is reaped, which takes this lock.
        if matches!(run.child.try_wait(), Ok(None)) {
            let _ = kill(Pid::from_raw(run.child.id().cast_signed()), signal);
        }
    }

    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// kill -9. The process is gone when this returns.
    pub fn kill(&self) {
        self.run.lock().kill();
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn stop(&self) -> Result<ExitStatus> {
        self.signal(Signal::SIGTERM);
        self.thaw();
        self.wait(PATIENCE).await
    }

    pub async fn wait(&self, limit: Duration) -> Result<ExitStatus> {
        let deadline = Instant::now() + limit;
        loop {
            if let Some(status) = self.status() {
                return Ok(status);
            }
            ensure!(Instant::now() < deadline, "{} still runs after {limit:?}:\n{}", self.name, self.log_tail());
            tokio::time::sleep(POLL).await;
        }
    }

    /// Waits until `is_ready`. If the process ends first, the error holds the end of its output.
    pub async fn await_ready<F: Future<Output = bool>>(&self, is_ready: impl Fn() -> F) -> Result<()> {
        let ready = until("it to be ready", || async {
            if let Some(status) = self.status() {
                bail!("it ended ({status})");
            }
            Ok(is_ready().await.then_some(()))
        });
        ready.await.with_context(|| format!("{} did not start. Its last output:\n{}", self.name, self.log_tail()))
    }

    pub async fn await_port(&self, port: u16) -> Result<()> {
        self.await_ready(|| async { TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_ok() }).await
    }

    /// Everything that the process has written, over all its runs.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }
}
